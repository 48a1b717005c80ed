cmake_minimum_required(VERSION 3.21)
project(anygpu VERSION 0.1.0 LANGUAGES C)

option(ANYGPU_EXAMPLES "Build the example and the benchmarks, which need zlib" ON)
option(ANYGPU_TESTS "Build the tests, which need cmocka" OFF)
option(ANYGPU_FUZZ "Build the fuzz targets; see scripts/fuzz.sh" OFF)
option(ANYGPU_WERROR "Treat warnings as errors" OFF)
set(ANYGPU_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(APPLE)
  set(usual_vulkan AUTO) # a Mac has Metal
else()
  set(usual_vulkan ON)
endif()
set(ANYGPU_VULKAN ${usual_vulkan} CACHE STRING
    "Build the Vulkan route: ON, OFF, or AUTO for where glslang and the Vulkan headers are found")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
# Clang would fuse a * b + c where the processor can, and so round differently on Arm.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${ANYGPU_WERROR}>:-Werror>)
# Every pointwise loop asks to be vectorized, and Clang warns of the few that cannot be.
add_compile_options($<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
if(ANYGPU_SANITIZE)
  add_compile_options(-fsanitize=${ANYGPU_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ANYGPU_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/vulkan.cmake)
add_subdirectory(src)
# A wheel carries no programs, so pip's build needs nothing that only they do.
if(SKBUILD)
  return()
endif()

add_executable(command cli/anygpu.c)
set_target_properties(command PROPERTIES OUTPUT_NAME anygpu)
target_link_libraries(command PRIVATE anygpu)

if(ANYGPU_EXAMPLES)
  find_package(ZLIB REQUIRED)
  file(GLOB example_support CONFIGURE_DEPENDS examples/support/*.c)
  add_executable(mnist examples/mnist.c ${example_support})
  target_link_libraries(mnist PRIVATE anygpu ZLIB::ZLIB)

  foreach(benchmark speed scaling)
    add_executable(${benchmark} bench/${benchmark}.c bench/timing.c)
    target_link_libraries(${benchmark} PRIVATE anygpu)
  endforeach()
endif()

if(ANYGPU_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ANYGPU_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
