cmake_minimum_required(VERSION 3.25)
project(custom_operator LANGUAGES CXX)

option(ON_GPU "Run the model and its custom operator with CUDA" OFF)
if(ON_GPU)
  set(implementation TARGET cuda SOURCES shapes.cpp moving_median.cu)
else()
  set(implementation SOURCES shapes.cpp moving_median.cpp)
endif()

find_package(onnxc REQUIRED)
onnxc_add_model(smooth MODEL smooth.onnx
  CUSTOM_OPS com.example::MovingMedian=moving_median ${implementation})

add_executable(custom_operator main.cpp)
target_link_libraries(custom_operator PRIVATE smooth)
