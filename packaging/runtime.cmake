# GCC 16's C++ runtime is newer than most systems', so the program takes a copy with it, in a folder
# that no other program searches.
#
# Linking it statically would not do. The system's C++ libraries, such as yaml-cpp, would load the
# old runtime beside ours, and exceptions would cross between the two. A shared library is loaded
# once for each name, so they use the copy that the program has loaded.

function(find_compiler_library variable name)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${flags} -print-file-name=${name}
                  OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH "${path}" ${variable})
  return(PROPAGATE ${variable})
endfunction()

# The system's own runtime is not copied: it has to stay as new as the system's other libraries.
find_compiler_library(runtime libstdc++.so)
if(runtime MATCHES "^(/usr)?/lib(64|/${CMAKE_LIBRARY_ARCHITECTURE})?/[^/]+$")
  return()
endif()
if(CMAKE_SKIP_RPATH OR CMAKE_SKIP_INSTALL_RPATH)
  message(FATAL_ERROR "Penstock finds this compiler's runtime by its RPATH, so that cannot be skipped.")
endif()
if(PROJECT_BINARY_DIR MATCHES "[,:]")
  message(FATAL_ERROR "The build folder's path goes into an RPATH, so it can have no comma or colon.")
endif()

set(runtime_build_dir ${PROJECT_BINARY_DIR}/runtime)
set(runtime_install_dir lib/penstock)
file(MAKE_DIRECTORY ${runtime_build_dir})
foreach(name IN ITEMS libstdc++.so.6 libgcc_s.so.1)
  find_compiler_library(library ${name})
  # Nine tenths of it can be debug information.
  execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded -o ${runtime_build_dir}/${name} ${library}
                  COMMAND_ERROR_IS_FATAL ANY)
  # Its own search path is relative, and from its new place could name a folder such as /tmp.
  file(RPATH_REMOVE FILE ${runtime_build_dir}/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
  install(FILES ${runtime_build_dir}/${name} DESTINATION ${runtime_install_dir})
endforeach()

set(runtime_full_dir ${CMAKE_INSTALL_PREFIX}/${runtime_install_dir})
cmake_path(RELATIVE_PATH runtime_full_dir BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE runtime_relative_dir)
set(search_path $ORIGIN/${runtime_relative_dir} ${CMAKE_INSTALL_RPATH})

# Left to CMake, the built program's path would be padded with empty entries, and each of those means
# the current directory. So it is linked with every path, and cut down once it is installed. That also
# drops the folder that some compilers add for themselves.
set_target_properties(penstock PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "${runtime_build_dir};${search_path};${runtime_full_dir}")
configure_file(packaging/set_rpath.cmake.in set_rpath.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/set_rpath.cmake)
# RPATH, unlike RUNPATH, comes before an older runtime that is on LD_LIBRARY_PATH.
target_link_options(penstock PRIVATE LINKER:--disable-new-dtags)

# For the tests' programs.
set(CMAKE_BUILD_RPATH ${runtime_build_dir})
