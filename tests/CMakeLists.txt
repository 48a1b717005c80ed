# Each suite is one program, which runs on the device that ANYGPU_DEVICE names. CTest runs it once
# for each route and variant. Runs labelled `slow` are left to `make test-all`.
include(${PROJECT_SOURCE_DIR}/cmake/cmocka.cmake)

file(GLOB support_sources CONFIGURE_DEPENDS engine/support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC engine test_runner)
if(NOT with_vulkan)
  target_compile_definitions(test_support PRIVATE ANYGPU_WITHOUT_VULKAN)
endif()

file(GLOB suite_sources CONFIGURE_DEPENDS engine/test_*.c)
foreach(source ${suite_sources})
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  string(REGEX REPLACE "^test_" "" suite ${program})
  list(APPEND all_suites ${suite})
endforeach()

set(quick_suites ${all_suites})
list(REMOVE_ITEM quick_suites large) # too much for sanitizers, or a GPU that is emulated

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch)
file(MAKE_DIRECTORY ${scratch})
set(cpu_environment ANYGPU_THREADS=3) # shares work unevenly, and alike on every machine
# GCC 12's LeakSanitizer guesses the extent of a loaded library's thread-local storage, and
# crashes when it guesses wrong.
set(vulkan_environment
    ASAN_OPTIONS=intercept_tls_get_addr=0
    XDG_RUNTIME_DIR=${scratch}
    MESA_SHADER_CACHE_DIR=${scratch}/mesa
    XDG_CACHE_HOME=${scratch}
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/engine/support/driver_leaks.txt
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)

# add_runs(route [MACHINE name] [VARIANT name] SUITES ... [QUICK ...] [QUICK_SANITIZED ...])
# Suites that the list for this kind of build leaves out are `slow`. Variants: support/variants.c.
function(add_runs route)
  cmake_parse_arguments(PARSE_ARGV 1 run "" "VARIANT;MACHINE" "SUITES;QUICK;QUICK_SANITIZED")
  if(ANYGPU_SANITIZE)
    set(run_QUICK ${run_QUICK_SANITIZED})
  endif()
  set(environment ANYGPU_DEVICE=${route} ANYGPU_TEST_VARIANT=${run_VARIANT} ANYGPU_FUSE=1
                  ANYGPU_CACHE=${scratch}/anygpu ANYGPU_PROFILES=${scratch}/none
                  ${${route}_environment})
  foreach(suite ${run_SUITES})
    string(JOIN . name ${route} ${run_MACHINE} ${suite} ${run_VARIANT})
    set(labels ${route})
    if(NOT suite IN_LIST run_QUICK)
      list(APPEND labels slow)
    endif()
    add_test(NAME ${name} COMMAND test_${suite})
    set_tests_properties(${name} PROPERTIES
      LABELS "${labels}"
      ENVIRONMENT "${environment}"
      FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance);VUID-;SYNC-;UNASSIGNED-"
      SKIP_RETURN_CODE 77
      TIMEOUT 2400)
  endforeach()
endfunction()

set(loop_suites pointwise accuracy reductions matmul conv pooling random programs)
set(cpu_suites ${all_suites})
list(REMOVE_ITEM cpu_suites compiles disk_cache refusals pacing) # the CPU compiles and submits nothing
if(CMAKE_CROSSCOMPILING) # for 64-bit Arm, under an emulator
  target_compile_definitions(test_processes PRIVATE UNDER_QEMU)
  add_runs(cpu VARIANT neon_loops SUITES ${cpu_suites})
  return()
endif()
add_runs(cpu SUITES ${cpu_suites} QUICK ${cpu_suites} QUICK_SANITIZED ${quick_suites})
add_runs(cpu VARIANT baseline_loops
         SUITES ${loop_suites} packed QUICK ${loop_suites} packed
         QUICK_SANITIZED pointwise matmul conv)

add_runs(cpu VARIANT little_memory
         SUITES programs autograd gradients layers indexing taint recording
         QUICK programs autograd gradients layers indexing taint recording
         QUICK_SANITIZED layers)
if(CMAKE_SYSTEM_NAME STREQUAL Linux) # they need the linker's --wrap
  add_subdirectory(faults)
endif()

if(with_vulkan AND NOT APPLE)
  set(quick ${quick_suites})
  list(REMOVE_ITEM quick attention counts gradients packed routines) # lavapipe is slow to compile them
  add_runs(vulkan SUITES ${all_suites} QUICK ${quick}
           QUICK_SANITIZED accuracy errors failures views)
  add_runs(vulkan VARIANT wide_indices
           SUITES views reductions matmul conv pooling losses random programs indexing packed
                  routines
           QUICK views random)
  add_runs(vulkan VARIANT large_gpu SUITES reductions matmul conv counts compiles programs
           QUICK reductions)
  add_runs(vulkan VARIANT many_turns SUITES views reductions losses pooling programs indexing
           QUICK views pooling)
  add_runs(vulkan VARIANT little_memory SUITES programs layers views indexing QUICK layers views)
  add_runs(vulkan VARIANT short_launches
           SUITES views reductions matmul conv pooling indexing attention routines recording
           QUICK views pooling)
  add_runs(vulkan VARIANT baseline_kernels SUITES reductions matmul conv losses QUICK losses)
  add_runs(vulkan VARIANT incoherent_staging SUITES views QUICK views)
  add_runs(vulkan VARIANT float16_decoding SUITES pointwise matmul QUICK pointwise)
  add_runs(vulkan VARIANT dot_products SUITES matmul conv)
  add_runs(vulkan VARIANT every_tile SUITES matmul conv attention packed)
  add_runs(vulkan VARIANT weak_floats SUITES accuracy pointwise reductions losses random
           QUICK accuracy)

  set(value_suites ${loop_suites} views losses gradients attention float64 indexing routines)
  add_runs(vulkan VARIANT refused_kernels SUITES ${value_suites} QUICK ${value_suites}
           QUICK_SANITIZED matmul conv losses views)
  add_runs(vulkan VARIANT nvrtc_oldest SUITES ${value_suites} QUICK float64 random)
  add_runs(vulkan VARIANT nvrtc_ampere SUITES accuracy attention conv float64 matmul packed routines
           QUICK float64)
endif()

if(APPLE)
  # macOS keeps compiled kernels itself, and not every Mac has a second form of them.
  list(REMOVE_ITEM all_suites disk_cache refusals)
  add_runs(metal SUITES ${all_suites} QUICK ${all_suites})
endif()

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(metal)
endif()

if(with_vulkan AND CMAKE_SYSTEM_NAME STREQUAL Linux) # for kernel_report/report.py
  add_executable(kernel_report_models kernel_report/models.c)
  target_link_libraries(kernel_report_models PRIVATE engine)
  target_link_options(kernel_report_models PRIVATE LINKER:--wrap=self_test)
endif()
