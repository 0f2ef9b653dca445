# What `cmake --install` and the Debian package hold.
if(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS tael)
install(TARGETS tael_shared tael_decision_shared EXPORT tael INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tael TYPE INCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

install(EXPORT tael NAMESPACE tael:: FILE taelConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tael)
write_basic_package_version_file(taelConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/taelConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tael)

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tael.pc.in tael.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tael.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Only the Debian package has the service, whose paths are absolute.
set(debian ${PROJECT_SOURCE_DIR}/deploy/debian)
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${debian}/tael.service DESTINATION /lib/systemd/system ${service})
install(FILES ${debian}/default DESTINATION /etc/default RENAME tael ${service})
install(DIRECTORY DESTINATION /srv/tael ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};tael;Unspecified;/" "${PROJECT_BINARY_DIR};tael;service;/")
set(CPACK_PACKAGE_CONTACT "The Tael project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Real-time inference and decisions for financial models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The tael program and its service, and the library for C and C++.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS tzdata)  # For rules that name a time zone.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${debian}/conffiles ${debian}/postinst ${debian}/prerm ${debian}/triggers)
set(CPACK_STRIP_FILES ON)
include(CPack)
