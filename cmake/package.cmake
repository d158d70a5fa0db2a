# The CMake package and the pkg-config file, in the build tree and installed, and the archive.
# runtime_support/ installs its own libraries and headers.

include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/onnxc)
foreach(script onnxcConfig onnxcAddModel)
  configure_file(cmake/${script}.cmake ${package_dir}/${script}.cmake COPYONLY)
  install(FILES cmake/${script}.cmake DESTINATION ${package_dir})
endforeach()
# Independent of the architecture, because a cross build compiles the runtime for itself.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/${package_dir}/onnxcConfigVersion.cmake"
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES "${PROJECT_BINARY_DIR}/${package_dir}/onnxcConfigVersion.cmake"
  DESTINATION ${package_dir})

configure_file(cmake/onnxc.pc.in lib/pkgconfig/onnxc.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/lib/pkgconfig/onnxc.pc" DESTINATION lib/pkgconfig)

# The compiler carries every shared library but the C library, in a folder that no product searches.
set_target_properties(onnxc_driver PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/onnxc")
install(TARGETS onnxc_driver EXPORT onnxcCompilerTargets RUNTIME_DEPENDENCY_SET libraries
  RUNTIME DESTINATION bin)
install(CODE "if(POLICY CMP0207)\n  cmake_policy(SET CMP0207 NEW)\nendif()")
install(RUNTIME_DEPENDENCY_SET libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so"
  LIBRARY DESTINATION lib/onnxc)
install(EXPORT onnxcCompilerTargets NAMESPACE onnxc:: DESTINATION ${package_dir})

set(export_sets Compiler Runtime)
if(TARGET onnxc_cuda)
  list(APPEND export_sets Cuda)
else()
  file(REMOVE "${PROJECT_BINARY_DIR}/${package_dir}/onnxcCudaTargets.cmake")
endif()
foreach(set IN LISTS export_sets)
  export(EXPORT onnxc${set}Targets NAMESPACE onnxc:: FILE ${package_dir}/onnxc${set}Targets.cmake)
endforeach()

install(DIRECTORY runtime_support DESTINATION share/onnxc)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/onnxc")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/runtime_support"
  "${PROJECT_BINARY_DIR}/share/onnxc/runtime_support" SYMBOLIC)

include(cmake/notices.cmake)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "onnxc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
include(CPack)
