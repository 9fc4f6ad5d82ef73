# What `cmake --install` puts beside the program, and the Debian package that `cpack` makes.

set(data ${CMAKE_INSTALL_DATADIR})
configure_file(penstock.1.in penstock.1 @ONLY)
# The raw format holds no names, and fails if CMake gives it an encoding for them. OEM gives none.
file(ARCHIVE_CREATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/penstock.1.gz ENCODING OEM
     PATHS ${CMAKE_CURRENT_BINARY_DIR}/penstock.1 FORMAT raw COMPRESSION GZip COMPRESSION_LEVEL 9)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/penstock.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion/penstock.bash DESTINATION ${data}/bash-completion/completions RENAME penstock)
install(FILES completion/penstock.zsh DESTINATION ${data}/zsh/site-functions RENAME _penstock)
install(FILES completion/penstock.fish DESTINATION ${data}/fish/vendor_completions.d)
install(FILES ${PROJECT_SOURCE_DIR}/config/routes.schema.json DESTINATION ${data}/penstock)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/config
        DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN .penstock EXCLUDE)

# Only for the package: a plain install must not write outside its prefix, or over a config.
cmake_diagnostic(SET CMD_INSTALL_ABSOLUTE_DESTINATION IGNORE)
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES penstock.service DESTINATION lib/systemd/system ${service})
install(FILES routes.yaml DESTINATION /etc/penstock ${service})
install(FILES logrotate DESTINATION /etc/logrotate.d RENAME penstock ${service})
# Debian's zsh looks in site-functions only under /usr/local.
install(FILES completion/penstock.zsh DESTINATION ${data}/zsh/vendor-completions RENAME _penstock
        ${service})
# ALL would write over install_manifest.txt, which belongs to root after `sudo cmake --install`.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} penstock Unspecified /
                                 ${PROJECT_BINARY_DIR} penstock service /)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "Penstock maintainers <maintainers@penstock.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "HTTP reverse proxy that rate-limits")
set(CPACK_PACKAGE_DESCRIPTION
    "Penstock stands in front of an API and applies the limits in a YAML file:
rates, calendar quotas that survive restarts, concurrency and bans. It speaks
HTTP/1.1, HTTP/2, TLS, gRPC and WebSocket.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
# The libraries are read from the program, so the package suits the release that built it.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, ca-certificates, tzdata")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS logrotate)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
