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

# conda keeps each package's licence texts in its cache, at a path that the environment records.
install(FILES cmake/THIRD_PARTY.md DESTINATION share/doc/onnxc)
cmake_path(GET ONNXC_HIGHWAY_INCLUDE_DIR PARENT_PATH environment)
install(DIRECTORY "${environment}/share/licenses/libstdc++" DESTINATION share/doc/onnxc/licenses
  OPTIONAL)
foreach(package cli11 fmt libabseil libhwy libonnx libprotobuf libzlib llvmdev zstd)
  file(GLOB records "${environment}/conda-meta/${package}-[0-9]*.json")
  foreach(record IN LISTS records)
    file(STRINGS "${record}" line REGEX "\"extracted_package_dir\"")
    string(REGEX REPLACE ".*: \"(.*)\".*" "\\1" cached "${line}")
    install(DIRECTORY "${cached}/info/licenses/" DESTINATION share/doc/onnxc/licenses/${package}
      OPTIONAL)
  endforeach()
endforeach()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "onnxc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
include(CPack)
