# Finds what the engine is built from, and sets `with_vulkan`. One message names all that is
# missing, since under pip nothing installs it first.
#
# A prefix in CMAKE_PREFIX_PATH comes before the system's folders. That is how to build with a newer
# glslang and Vulkan headers, which matrix units need. Those are looked for afresh each time, so
# that a prefix also counts in a folder that was built without it.
find_path(XXHASH_INCLUDE xxhash.h)
if(ANYGPU_VULKAN)
  find_path(VULKAN_INCLUDE vulkan/vulkan_core.h NO_CACHE)
  find_path(GLSLANG_INCLUDE glslang/Include/glslang_c_interface.h NO_CACHE)
  find_library(GLSLANG_LIBRARY glslang NO_CACHE)
endif()

if(APPLE)
  set(installer "brew install")
  set(vulkan_package vulkan-headers)
  set(xxhash_package xxhash)
  set(glslang_package glslang)
else()
  set(installer "sudo apt install")
  set(vulkan_package libvulkan-dev)
  set(xxhash_package libxxhash-dev)
  set(glslang_package "glslang-dev spirv-tools")
endif()

set(with_vulkan ${ANYGPU_VULKAN})
if(ANYGPU_VULKAN STREQUAL "AUTO" AND NOT (VULKAN_INCLUDE AND GLSLANG_INCLUDE AND GLSLANG_LIBRARY))
  set(with_vulkan OFF)
endif()

set(missing "")
if(with_vulkan AND NOT VULKAN_INCLUDE)
  string(APPEND missing " ${vulkan_package}")
endif()
if(NOT XXHASH_INCLUDE)
  string(APPEND missing " ${xxhash_package}")
endif()
if(with_vulkan AND NOT (GLSLANG_INCLUDE AND GLSLANG_LIBRARY))
  string(APPEND missing " ${glslang_package}")
endif()
if(missing)
  message(FATAL_ERROR "anygpu needs system packages to be built. Install them with:\n"
                      "  ${installer}${missing}")
endif()
