cmake_minimum_required(VERSION 3.25)
project(cuda_pipeline LANGUAGES CXX CUDA)

find_package(onnxc REQUIRED)
onnxc_add_model(dial MODEL ../demo/dial.onnx TARGET cuda)

add_executable(cuda_pipeline main.cu)
target_compile_features(cuda_pipeline PRIVATE cuda_std_20)
target_link_libraries(cuda_pipeline PRIVATE dial)
