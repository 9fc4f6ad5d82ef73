# Only the fuzz preset can link these. The others just name them, for clang-tidy.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources} ../support/gateway.cpp)
target_include_directories(fuzz PRIVATE ..)
target_link_libraries(fuzz PRIVATE penstock_proxy penstock_simulate)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
# What is optimised and traced is the code under test; doing the same here only slows the build.
target_compile_options(fuzz PRIVATE -O0 $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=fuzzer-no-link>)
