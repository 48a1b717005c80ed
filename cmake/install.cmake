# What `make install` puts under the prefix. The files find each other by relative paths, so the
# prefix may be chosen at installation, and moved after it.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go, under the prefix")
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The static library is one object, so that all but its ag_ names can be made local.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/anygpu.o)
if(NOT APPLE) # whose linker does that by itself
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole})
endif()
add_custom_command(
  OUTPUT ${whole}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${whole} ${engine_object_files}
  ${localize}
  DEPENDS ${engine_object_files} anygpu
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(anygpu_static STATIC ${whole})
set_target_properties(anygpu_static PROPERTIES OUTPUT_NAME anygpu LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

set(static_needs "")
foreach(part vulkan_parts json_library)
  get_target_property(libraries ${part} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(APPEND static_needs ${libraries})
  endif()
endforeach()
list(APPEND static_needs pthread ${CMAKE_DL_LIBS} m)
target_link_libraries(anygpu_static INTERFACE ${static_needs})

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(command PROPERTIES
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${bin_to_lib})
install(TARGETS command)
install(TARGETS anygpu anygpu_static EXPORT anygpu INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/anygpu TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/anygpu)
install(EXPORT anygpu NAMESPACE anygpu:: FILE anygpu-config.cmake DESTINATION ${package})
write_basic_package_version_file(anygpu-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/anygpu-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM static_needs PREPEND -l REGEX "^[^/]")
list(JOIN static_needs " " static_flags)
configure_file(cmake/anygpu.pc.in anygpu.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/anygpu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
