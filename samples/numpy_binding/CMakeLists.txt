cmake_minimum_required(VERSION 3.25)
project(numpy_binding LANGUAGES CXX)

find_package(onnxc REQUIRED)
onnxc_add_model(dial MODEL ../demo/dial.onnx SHARED)
