find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json url)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2>=1.50)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
find_library(CCTZ_LIBRARY cctz REQUIRED)

# One static library per folder, made of every source file in it but main.cpp. It may include the
# folders that it USES and those that they may; the build fails if it includes any other.
function(penstock_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "USES;LINKS")
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.[ch]pp)
  set(allowed ${folder})
  foreach(used IN LISTS _USES)
    get_target_property(inherited penstock_${used} PENSTOCK_MAY_INCLUDE)
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set(check ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  add_custom_command(OUTPUT ${folder}.checked DEPENDS ${files} ${check} DEPENDS_EXPLICIT_ONLY VERBATIM
    COMMENT "Checking what ${folder}/ includes"
    COMMAND ${CMAKE_COMMAND} "-Dfiles=${files}" "-Dallowed=${allowed}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${folder}.checked)

  list(FILTER files EXCLUDE REGEX "(/main\\.cpp|\\.hpp)$")
  list(TRANSFORM _USES PREPEND penstock_)
  add_library(penstock_${folder} STATIC ${files} ${folder}.checked)
  set_target_properties(penstock_${folder} PROPERTIES PENSTOCK_MAY_INCLUDE "${allowed}")
  target_include_directories(penstock_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(penstock_${folder} PUBLIC ${_USES} ${_LINKS})
endfunction()

penstock_library(base LINKS spdlog::spdlog Boost::json Boost::url PkgConfig::sodium
                 PkgConfig::utf8proc Threads::Threads)
penstock_library(http USES base)
penstock_library(tls USES base LINKS OpenSSL::SSL)

# Deciding. None of these can reach a socket.
penstock_library(limit USES base LINKS ${CCTZ_LIBRARY})
penstock_library(routing USES http)
penstock_library(identity USES limit routing LINKS OpenSSL::Crypto)
penstock_library(cost USES limit http LINKS ZLIB::ZLIB)
penstock_library(admission USES identity cost)
penstock_library(state USES limit LINKS SQLite3::SQLite3)

# Transport. None of these knows of limits.
penstock_library(net USES http tls)
# Asio's fences order handlers that move between threads. Ours never do, and TSan cannot follow them.
target_compile_definitions(penstock_net PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)
penstock_library(h1 USES net)
penstock_library(h2 USES net LINKS PkgConfig::nghttp2)
penstock_library(upstream USES h1 h2)
penstock_library(redis USES upstream LINKS PkgConfig::hiredis)

# Where the two meet.
penstock_library(shared USES limit redis)
penstock_library(handover USES limit net)
penstock_library(telemetry USES admission net)
penstock_library(proxy USES upstream telemetry)
penstock_library(admin USES proxy shared)
penstock_library(config USES admin LINKS PkgConfig::yaml)
penstock_library(logs USES http LINKS ZLIB::ZLIB)
penstock_library(simulate USES config logs)
penstock_library(server USES config state handover)
penstock_library(cli USES server simulate)

# The script that runs in Redis is embedded, with the name by which Redis knows it.
file(READ shared/counters.lua script_text)
string(SHA1 script_sha1 "${script_text}")
configure_file(shared/script.hpp.in embedded/shared/script.hpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shared/counters.lua)
target_include_directories(penstock_shared PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# So is the dashboard, as one page with its style and all its scripts, of which main.js comes last.
file(GLOB page_files CONFIGURE_DEPENDS admin/dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
list(FILTER page_files INCLUDE REGEX "\\.js$")
list(FILTER page_files EXCLUDE REGEX "/main\\.js$")
foreach(file IN LISTS page_files ITEMS admin/dashboard/main.js)
  file(READ ${file} text)
  string(APPEND script "${text}")
endforeach()
file(READ admin/dashboard/style.css style)
file(READ admin/dashboard/index.html page)
string(CONFIGURE "${page}" page @ONLY)
configure_file(admin/page_text.hpp.in embedded/admin/page_text.hpp @ONLY)
target_include_directories(penstock_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
target_compile_definitions(penstock_admin PUBLIC PENSTOCK_VERSION="${PROJECT_VERSION}")

add_executable(penstock cli/main.cpp)
target_link_libraries(penstock PRIVATE penstock_cli CLI11::CLI11)
install(TARGETS penstock)
