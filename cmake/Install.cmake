set(shared ${CMAKE_INSTALL_DATADIR}/tomobatch)
install(DIRECTORY config jobs slurm DESTINATION ${shared} USE_SOURCE_PERMISSIONS
        PATTERN data EXCLUDE PATTERN results EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tomobatch)
install(TARGETS tomobatch_shared EXPORT tomobatch INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tomobatch NAMESPACE tomobatch:: FILE tomobatchConfig.cmake DESTINATION ${package})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(tomobatchConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tomobatchConfigVersion.cmake DESTINATION ${package})

# The program prints both from its own tables.
add_custom_command(OUTPUT job.schema.json completion.bash
  COMMAND tomobatch stages --schema > job.schema.json
  COMMAND tomobatch completion > completion.bash
  DEPENDS tomobatch)
add_custom_target(editor_files ALL DEPENDS job.schema.json completion.bash)
install(FILES ${PROJECT_BINARY_DIR}/job.schema.json DESTINATION ${shared})
install(FILES ${PROJECT_BINARY_DIR}/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME tomobatch)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tomobatch maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Batch tomography on GPUs and CPUs")
set(CPACK_PACKAGE_DESCRIPTION "Reconstructs, simulates and equalizes volumes as a YAML job describes, over MPI ranks.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
  "openmpi-bin, procps, bitshuffle, hdf5-filter-plugin, hdf5-filter-plugin-blosc-serial, hdf5-plugin-lzf")
set(CPACK_STRIP_FILES ON)
include(CPack)
