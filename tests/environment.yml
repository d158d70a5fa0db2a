# For tests, lint and benchmarks, with requirements.txt. PyTorch comes from here because PyPI's
# build brings gigabytes of CUDA libraries.
name: onnxc-test
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - time
  - pytorch-cpu=2.13
  - torchvision=0.28=cpu*
  - clang-tools=22
  - clang-22  # for the built-in headers, which clang-tidy needs
  - onnxruntime-cpp=1.24=*cpu  # for its C headers only; the library that runs is PyPI's
