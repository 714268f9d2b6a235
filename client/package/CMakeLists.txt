# Installs the clients. The component "runtime" is the command and the shared
# library; "development" is what a program needs to build against them.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/firmlog)

set_target_properties(firmlog_c PROPERTIES EXPORT_NAME c)
install(TARGETS firmlog_c EXPORT firmlog-c-targets
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set_target_properties(firmlog_client PROPERTIES EXPORT_NAME client)
install(TARGETS firmlog_client firmlog_common firmlog_proto firmlog_ring
        EXPORT firmlog-client-targets
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# No public header needs the excluded ones.
install(DIRECTORY ../c/include/ ../cpp/include/ ${FIRMLOG_ROOT}/common/include/
        TYPE INCLUDE COMPONENT development
        PATTERN names.h EXCLUDE
        PATTERN socket_path.h EXCLUDE
        PATTERN units.h EXCLUDE)
install(FILES ${FIRMLOG_ROOT}/proto/firmlog/v1/firmlog.proto
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/firmlog/v1 COMPONENT development)

foreach(name IN ITEMS c client)
  install(EXPORT firmlog-${name}-targets NAMESPACE firmlog::
          DESTINATION ${package_dir} COMPONENT development)
endforeach()
write_basic_package_version_file(firmlog-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES firmlog-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/firmlog-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

# Relative, so that the prefix can be chosen when installing, or moved later.
file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name IN ITEMS firmlog firmlog-cpp)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
endforeach()
