find_package(Catch2 REQUIRED)

# clang-tidy looks for its settings above the file that it is given, which in a unity build is here.
configure_file(.clang-tidy .clang-tidy COPYONLY)

# One test program for all of src/, from the folders here that mirror it.
set(unit_folders base http limit routing identity cost admission state net h1 h2 upstream redis shared
    handover telemetry proxy admin config logs simulate server cli)
add_executable(unit_tests support/gateway.cpp)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder IN LISTS unit_folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    target_sources(unit_tests PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
    target_link_libraries(unit_tests PRIVATE penstock_${folder})
  endif()
endforeach()
target_include_directories(unit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(unit_tests PRIVATE PENSTOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_tests PRIVATE penstock_config Catch2::Catch2WithMain)
# The libraries under test are optimised; doing the same to the tests only slows the build.
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit COMMAND unit_tests)

add_test(NAME forbidden_include COMMAND ${CMAKE_COMMAND} -Dallowed=base
  -Dfiles=${PROJECT_SOURCE_DIR}/src/limit/store.hpp -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
set_tests_properties(forbidden_include PROPERTIES PASS_REGULAR_EXPRESSION "CMake Error.*limit/decision")

# The distribution's Python comes first, because its packages supply pytest and the peers.
find_program(PENSTOCK_PYTHON python3 HINTS /usr/bin REQUIRED)
# The tests mostly wait, so four at a time pays even on two cores.
add_test(NAME e2e COMMAND ${PENSTOCK_PYTHON} -B -m pytest -q -n 4 ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
set_tests_properties(e2e PROPERTIES ENVIRONMENT
  "PENSTOCK=$<TARGET_FILE:penstock>;PENSTOCK_SANITIZE=${PENSTOCK_SANITIZE}")

add_subdirectory(bench)
add_subdirectory(fuzz)
