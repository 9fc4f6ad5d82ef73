# CMakePresets.json stays at a version that older CMakes read, so that they get as far as this line,
# which tells them the version needed.
cmake_minimum_required(VERSION 4.4)
project(penstock VERSION 0.1.0 DESCRIPTION "An HTTP reverse proxy that rate-limits" LANGUAGES CXX)

# Clang is for the fuzzer, and has to be given GCC 16's standard library.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("#include <version>\nint main() { static_assert(_GLIBCXX_RELEASE >= 16); }"
                            PENSTOCK_HAS_GCC_16_LIBRARY)
  if(NOT PENSTOCK_HAS_GCC_16_LIBRARY)
    unset(PENSTOCK_HAS_GCC_16_LIBRARY CACHE)
    message(FATAL_ERROR "Clang needs GCC 16's libstdc++: give it --gcc-install-dir.")
  endif()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Penstock needs GCC 16 or later, "
                      "not ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

# CMake would also take libraries from beside the programs on PATH, such as conda's own fmt. So PATH
# serves only for programs that the system lacks.
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
string(REPLACE ":" ";" path "$ENV{PATH}")
list(APPEND CMAKE_SYSTEM_PROGRAM_PATH ${path})
# CMake reads this from the linker's command, and misses it if the linker's path has a space.
if(NOT CMAKE_LIBRARY_ARCHITECTURE)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-multiarch
                  OUTPUT_VARIABLE CMAKE_LIBRARY_ARCHITECTURE OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# Most of a file's compile time is its headers, so each folder is compiled as one file.
option(CMAKE_UNITY_BUILD "Compile each folder as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

option(PENSTOCK_TESTS "Build the tests and the benchmark's programs" OFF)
option(PENSTOCK_WERROR "Make errors of CMake's author warnings, the compiler's and the linker's" OFF)
set(PENSTOCK_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
  # This warning is meant for headers, and takes every included source file for one.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(PENSTOCK_WERROR)
  cmake_diagnostic(PROMOTE CMD_AUTHOR SEND_ERROR)
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
  set(CMAKE_LINK_WARNING_AS_ERROR ON)
endif()
if(PENSTOCK_SANITIZE)
  add_compile_options(-fsanitize=${PENSTOCK_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Linked in, as Clang does it: the system may have an older GCC's libraries under the same names.
  add_link_options(-fsanitize=${PENSTOCK_SANITIZE}
                   "$<$<CXX_COMPILER_ID:GNU>:-static-libasan;-static-libubsan;-static-libtsan>")
endif()

# A request crosses most folders, in calls that are worth inlining.
include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
add_compile_options(-fno-plt)

include(GNUInstallDirs)
add_subdirectory(src)
include(packaging/runtime.cmake)
add_subdirectory(packaging)

if(PENSTOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# By this the scripts know a build folder that older tools made, and configure it afresh.
set(PENSTOCK_TOOLCHAIN "${CMAKE_VERSION} ${CMAKE_CXX_COMPILER_VERSION}" CACHE INTERNAL "")
