find_package(Threads REQUIRED)
include_directories(. ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB loop_sources CONFIGURE_DEPENDS kernels/cpu/*.c)
list(REMOVE_ITEM sources ${loop_sources})
if(NOT with_vulkan)
  list(FILTER sources EXCLUDE REGEX "/backends/vulkan/[^/]*$")
  add_compile_definitions(ANYGPU_WITHOUT_VULKAN)
endif()
if(NOT ANYGPU_FILES)
  list(FILTER sources EXCLUDE REGEX "/(files/[^/]*|nn/checkpoint.c)$")
endif()

# The CPU's loops, once for each instruction set. Integers wrap, as in PyTorch.
function(add_loops name files)
  add_library(${name} OBJECT ${files})
  target_compile_options(${name} PRIVATE -fwrapv -fno-math-errno -fno-trapping-math
                                         -fopenmp-simd ${ARGN})
  set(loops ${loops} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()
add_loops(loops_baseline "${loop_sources}")
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" TARGET_IS_X86_64) # a Mac may build for the other processor
if(TARGET_IS_X86_64)
  add_loops(loops_avx2 "${loop_sources}" -mavx2 -mfma -DANYGPU_AVX2)
  add_loops(loops_avx512 kernels/cpu/product.c -mavx512f -DANYGPU_AVX512)
endif()

# Kernel templates are compiled at run time, so the library carries their text.
function(embed symbol file)
  add_custom_command(
    OUTPUT ${symbol}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DSYMBOL=${symbol} -DOUTPUT=${symbol}.c -P
            ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${file}
    VERBATIM)
  set(sources ${sources} ${symbol}.c PARENT_SCOPE)
endfunction()
file(GLOB templates CONFIGURE_DEPENDS kernels/templates/* kernels/routines/*)
foreach(template ${templates})
  get_filename_component(name ${template} NAME_WE)
  embed(embedded_${name} ${template})
endforeach()
embed(embedded_cuda_prelude ${CMAKE_CURRENT_SOURCE_DIR}/backends/cuda/prelude.kernel)
embed(embedded_metal_copy ${CMAKE_CURRENT_SOURCE_DIR}/backends/metal/copy.kernel)
embed(embedded_metal_prelude ${CMAKE_CURRENT_SOURCE_DIR}/backends/metal/prelude.kernel)
embed(embedded_vulkan_prelude ${CMAKE_CURRENT_SOURCE_DIR}/backends/vulkan/prelude.kernel)

file(GLOB_RECURSE operator_headers CONFIGURE_DEPENDS ops/*.h)
set(operator_list ${CMAKE_CURRENT_BINARY_DIR}/bridge/operators.h)
add_custom_command(
  OUTPUT ${operator_list}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${operator_list} -P
          ${PROJECT_SOURCE_DIR}/cmake/list_operators.cmake
  DEPENDS ${operator_headers}
  VERBATIM)

add_library(engine_objects OBJECT ${sources} ${operator_list})
target_compile_definitions(engine_objects PRIVATE ANYGPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(engine_objects PRIVATE vulkan_parts json_library)
set(objects $<TARGET_OBJECTS:engine_objects> ${loops})
set(engine_object_files ${objects} PARENT_SCOPE)
set(libraries vulkan_parts json_library Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(anygpu SHARED ${objects})
target_include_directories(anygpu INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(anygpu PRIVATE ${libraries})
set_target_properties(anygpu PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
if(NOT APPLE)
  target_link_options(anygpu PRIVATE LINKER:-z,nodelete)
endif()

# The same code with its private functions in reach, for the tests.
add_library(engine STATIC EXCLUDE_FROM_ALL ${objects})
target_include_directories(engine INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(engine INTERFACE ${libraries})

# The Python package carries the library, and the shim's sources with the headers that they need.
set(python_part COMPONENT python EXCLUDE_FROM_ALL)
install(FILES $<TARGET_FILE:anygpu> DESTINATION anygpu/_engine
        RENAME libanygpu${CMAKE_SHARED_LIBRARY_SUFFIX} ${python_part})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/anygpu base bridge ir ops profiles routes stream
        DESTINATION anygpu/_engine/include ${python_part}
        FILES_MATCHING PATTERN *.h PATTERN *.def PATTERN planner EXCLUDE)
install(FILES ${operator_list} DESTINATION anygpu/_engine/include/bridge ${python_part})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/pytorch DESTINATION anygpu/_engine ${python_part})
file(CONFIGURE OUTPUT version.txt CONTENT ${PROJECT_VERSION})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/version.txt DESTINATION anygpu/_engine ${python_part})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/ ${PROJECT_SOURCE_DIR}/bench/anygpu_bench
        DESTINATION . ${python_part} PATTERN __pycache__ EXCLUDE)
