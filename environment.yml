# Libraries and build tools. Compilers stay out: conda's sysroot breaks links made with the system's.
name: onnxc
channels:
  - conda-forge
dependencies:
  - libonnx=1.22
  - libprotobuf
  - llvmdev=22
  - zlib
  - zstd
  - libxml2-devel
  - fmt
  - cli11
  - gtest
  - libhwy
  - cmake
  - ninja
  - ccache
