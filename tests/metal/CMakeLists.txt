# The Metal back end, run on Linux against a double of Objective-C and Metal. double/machine.h
# lists the Macs and faults that it plays. It needs clang, and an x86-64 processor with FMA.
find_package(Threads REQUIRED)
find_program(DOUBLE_CLANG clang REQUIRED)
find_program(DOUBLE_LINKER NAMES ld.gold ld REQUIRED)

# Compiled kernels are kept by the hash of their source and of what else they depend on.
file(GLOB kernel_inputs CONFIGURE_DEPENDS double/include/* double/clang.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_inputs})
foreach(input ${kernel_inputs})
  file(SHA1 ${input} hash)
  string(SHA1 headers_hash "${headers_hash}${hash}")
endforeach()

set(folder ${CMAKE_BINARY_DIR}/metal_double)
file(GLOB double_sources CONFIGURE_DEPENDS double/*.c)
add_library(metal_double SHARED ${double_sources} ${PROJECT_SOURCE_DIR}/src/base/hash.c)
set_target_properties(metal_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(metal_double PRIVATE double/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(metal_double PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Sanitizers cannot follow its fibers.
target_compile_options(metal_double PRIVATE -fno-sanitize=all)
target_link_options(metal_double PRIVATE -fno-sanitize=all LINKER:-z,nodelete)
set_source_files_properties(double/clang.c PROPERTIES COMPILE_DEFINITIONS
  "CLANG=\"${DOUBLE_CLANG}\";LINKER=\"${DOUBLE_LINKER}\";HEADERS_HASH=\"${headers_hash}\";\
HEADERS=\"${CMAKE_CURRENT_SOURCE_DIR}/double/include\";DEFAULT_CACHE=\"${folder}/kernels\"")

# With this folder in LD_LIBRARY_PATH, any program that uses the engine finds Metal.
file(MAKE_DIRECTORY ${folder})
foreach(name libobjc.A.dylib Foundation CoreGraphics Metal MetalPerformanceShaders)
  file(CREATE_LINK libmetal_double.so ${folder}/${name} SYMBOLIC)
endforeach()

foreach(suite double backend tuning two_words)
  add_executable(test_metal_${suite} test_${suite}.c child.c)
  target_link_libraries(test_metal_${suite} PRIVATE test_support metal_double)
  target_include_directories(test_metal_${suite} PRIVATE ..)
  add_test(NAME metal.${suite} COMMAND test_metal_${suite})
  set_tests_properties(metal.${suite} PROPERTIES
    LABELS metal
    ENVIRONMENT "LD_LIBRARY_PATH=${folder};ANYGPU_CACHE=${scratch}/anygpu;ANYGPU_PROFILES=${scratch}/none")
endforeach()

target_link_options(test_metal_backend PRIVATE LINKER:--wrap=memcpy)
target_link_options(test_metal_tuning PRIVATE LINKER:--wrap=time_exercise)

# The engine's suites. macOS keeps compiled kernels itself, so the back end has no disk cache,
# and test_backend.c has the refusals.
set(suites ${all_suites})
list(REMOVE_ITEM suites disk_cache refusals)
macro(add_mac_runs name mac)
  set(metal_environment LD_LIBRARY_PATH=${folder} METAL_DOUBLE=${mac})
  add_runs(metal MACHINE ${name} ${ARGN})
endmacro()

set(quick ${quick_suites})
list(REMOVE_ITEM quick compiles counts disk_cache pointwise programs gradients reductions losses)
add_mac_runs(m1 m1 SUITES ${suites} QUICK ${quick} QUICK_SANITIZED errors failures)
add_mac_runs(m1 m1 VARIANT wide_indices SUITES views reductions matmul conv pooling losses random)
add_mac_runs(m1 m1 VARIANT every_tile SUITES matmul conv attention)
add_mac_runs(m1 m1 VARIANT transposing_stages SUITES matmul conv packed QUICK matmul)
add_mac_runs(m1 m1 VARIANT oblong_tiles SUITES matmul conv QUICK matmul)
add_mac_runs(m1 m1 VARIANT little_memory SUITES layers views)
add_mac_runs(radeon radeon VARIANT dot_products SUITES matmul conv packed QUICK matmul)
add_mac_runs(radeon radeon SUITES ${suites}
             QUICK accuracy attention autograd conv errors failures layers losses matmul pooling
                   random threads views)
add_mac_runs(radeon_without_int64 radeon,refused_int64 SUITES ${suites} QUICK errors random)
