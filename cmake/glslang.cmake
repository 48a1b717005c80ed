# Defines the target `glslang`. Its own CMake package is incomplete in Debian 12, where it comes as
# static archives; newer versions are shared libraries that contain the smaller ones.
add_library(glslang INTERFACE)
target_include_directories(glslang SYSTEM INTERFACE ${GLSLANG_INCLUDE})
target_link_libraries(glslang INTERFACE ${GLSLANG_LIBRARY})

get_filename_component(glslang_folder ${GLSLANG_LIBRARY} DIRECTORY)
foreach(part SPIRV MachineIndependent GenericCodeGen OGLCompiler OSDependent SPIRV-Tools-opt
             SPIRV-Tools)
  find_library(GLSLANG_${part} ${part} PATHS ${glslang_folder} NO_DEFAULT_PATH)
  if(GLSLANG_${part})
    target_link_libraries(glslang INTERFACE ${GLSLANG_${part}})
  endif()
endforeach()
target_link_libraries(glslang INTERFACE $<IF:$<PLATFORM_ID:Darwin>,c++,stdc++>)
