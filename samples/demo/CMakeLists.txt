cmake_minimum_required(VERSION 3.25)
project(demo LANGUAGES CXX)

find_package(onnxc REQUIRED)
onnxc_add_model(dial MODEL dial.onnx)

add_executable(demo main.cpp)
target_link_libraries(demo PRIVATE dial)
