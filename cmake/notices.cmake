# The licence texts of what an installation carries. They are gathered in the build tree, which
# keeps them when conda's cache is cleaned.

set(licenses "${PROJECT_BINARY_DIR}/share/doc/onnxc/licenses")
cmake_path(GET ONNXC_HIGHWAY_INCLUDE_DIR PARENT_PATH environment)

function(onnxc_gather_notice name)
  foreach(text IN LISTS ARGN)
    if(EXISTS "${text}")
      file(COPY "${text}" DESTINATION "${licenses}/${name}")
    endif()
  endforeach()
  if(NOT EXISTS "${licenses}/${name}")
    install(CODE "message(WARNING \"found no licence text of ${name}; is conda's cache gone?\")")
  endif()
endfunction()

# conda keeps each package's texts in its cache, at a path that the environment records.
foreach(package cli11 fmt libabseil libhwy libonnx libprotobuf libzlib llvmdev zstd)
  file(GLOB records "${environment}/conda-meta/${package}-[0-9]*.json")
  set(cached "")
  foreach(record IN LISTS records)
    file(STRINGS "${record}" line REGEX "\"extracted_package_dir\"")
    string(REGEX REPLACE ".*: \"(.*)\".*" "\\1" cached "${line}")
  endforeach()
  onnxc_gather_notice(${package} "${cached}/info/licenses/")
endforeach()

onnxc_gather_notice(libstdc++
  "${environment}/share/licenses/libstdc++/" /usr/share/common-licenses/GPL-3)
# These headers start with their notices. conda's protobuf lacks the text that utf8_range's refers
# to, so that is the one in Debian's source package of protobuf.
onnxc_gather_notice(llvm-parts
  "${environment}/include/llvm/Support/xxhash.h" "${environment}/include/llvm/Support/ConvertUTF.h")
onnxc_gather_notice(utf8_range
  "${CMAKE_CURRENT_LIST_DIR}/licenses/utf8_range.txt" "${environment}/include/utf8_validity.h")

install(DIRECTORY "${licenses}" DESTINATION share/doc/onnxc)
install(FILES cmake/THIRD_PARTY.md DESTINATION share/doc/onnxc)
