# Defines the target `vulkan_parts`: the Vulkan headers and glslang, or nothing in a build without
# that route.
add_library(vulkan_parts INTERFACE)
if(NOT with_vulkan)
  return()
endif()
target_include_directories(vulkan_parts SYSTEM INTERFACE ${VULKAN_INCLUDE} ${GLSLANG_INCLUDE})
target_link_libraries(vulkan_parts INTERFACE ${GLSLANG_LIBRARY})

# glslang's own CMake package is incomplete in Debian 12, where it comes as static archives; newer
# versions are shared libraries that contain the smaller ones.
get_filename_component(glslang_folder ${GLSLANG_LIBRARY} DIRECTORY)
foreach(part SPIRV MachineIndependent GenericCodeGen OGLCompiler OSDependent SPIRV-Tools-opt
             SPIRV-Tools)
  find_library(GLSLANG_${part} ${part} PATHS ${glslang_folder} NO_DEFAULT_PATH NO_CACHE)
  if(GLSLANG_${part})
    target_link_libraries(vulkan_parts INTERFACE ${GLSLANG_${part}})
  endif()
endforeach()

# A shared glslang brings its own C++ library, which may be newer than the system's.
if(GLSLANG_LIBRARY MATCHES "\\.a$")
  if(APPLE)
    target_link_libraries(vulkan_parts INTERFACE c++)
  else()
    target_link_libraries(vulkan_parts INTERFACE stdc++)
    target_link_options(vulkan_parts INTERFACE LINKER:--exclude-libs,ALL)
  endif()
endif()
