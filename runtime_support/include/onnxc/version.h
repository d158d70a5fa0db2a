// The release. Generated code works only with the runtime of the onnxc that wrote it, as the layout
// of packed weights is theirs to change.
#pragma once

#define ONNXC_VERSION_MAJOR 0
#define ONNXC_VERSION_MINOR 1
#define ONNXC_VERSION_PATCH 0

// A name that differs between releases, so that mixing them fails to link.
#define ONNXC_RELEASE_NAME \
  ONNXC_NAME_RELEASE(ONNXC_VERSION_MAJOR, ONNXC_VERSION_MINOR, ONNXC_VERSION_PATCH)
#define ONNXC_NAME_RELEASE(...) ONNXC_PASTE_RELEASE(__VA_ARGS__)
#define ONNXC_PASTE_RELEASE(major, minor, patch) release_##major##_##minor##_##patch
