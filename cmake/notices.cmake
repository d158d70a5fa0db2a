# Installs the licence texts of what an installation carries.

set(licenses share/doc/onnxc/licenses)
install(FILES cmake/THIRD_PARTY.md DESTINATION share/doc/onnxc)

cmake_path(GET ONNXC_HIGHWAY_INCLUDE_DIR PARENT_PATH environment)
install(DIRECTORY "${environment}/share/licenses/libstdc++" DESTINATION ${licenses} OPTIONAL)
install(FILES /usr/share/common-licenses/GPL-3 DESTINATION ${licenses}/libstdc++ OPTIONAL)

# conda keeps each package's texts in its cache, at a path that the environment records.
foreach(package cli11 fmt libabseil libhwy libonnx libprotobuf libzlib llvmdev zstd)
  file(GLOB records "${environment}/conda-meta/${package}-[0-9]*.json")
  set(cached "")
  foreach(record IN LISTS records)
    file(STRINGS "${record}" line REGEX "\"extracted_package_dir\"")
    string(REGEX REPLACE ".*: \"(.*)\".*" "\\1" cached "${line}")
  endforeach()
  if(EXISTS "${cached}/info/licenses")
    install(DIRECTORY "${cached}/info/licenses/" DESTINATION ${licenses}/${package})
  else()
    install(CODE "message(WARNING \"conda's cache lacks the licence of ${package}\")")
  endif()
endforeach()
