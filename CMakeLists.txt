cmake_minimum_required(VERSION 3.21)
project(anygpu VERSION 0.1.0 LANGUAGES C)

include(CMakeDependentOption)
# pip's build needs nothing that only C programs do.
cmake_dependent_option(ANYGPU_FILES "Build safetensors and checkpoints, which need Jansson" ON
                       "NOT SKBUILD" OFF)
cmake_dependent_option(ANYGPU_EXAMPLES "Build the examples and benchmarks, which need zlib and PCRE2"
                       ON ANYGPU_FILES OFF)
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
if(ANYGPU_SANITIZE MATCHES address)
  add_compile_definitions(ANYGPU_ADDRESS_SANITIZER)
endif()

include(cmake/dependencies.cmake)
include(cmake/vulkan.cmake)
add_subdirectory(src)
if(SKBUILD) # a wheel carries no programs
  return()
endif()

add_executable(command cli/anygpu.c)
set_target_properties(command PROPERTIES OUTPUT_NAME anygpu)
target_link_libraries(command PRIVATE anygpu)

if(NOT CMAKE_CROSSCOMPILING AND NOT ANYGPU_SANITIZE)
  include(cmake/install.cmake)
endif()

if(ANYGPU_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(ANYGPU_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ANYGPU_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
