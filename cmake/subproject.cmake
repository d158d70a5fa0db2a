# Under FetchContent or add_subdirectory(), the compiler is a tool of the build machine, which must
# not take the outer project's toolchain, flags or build type. So it is built apart, with the
# libraries that ./dev sets up, and then used as a package.

message(STATUS "Building onnxc in ${CMAKE_CURRENT_SOURCE_DIR}/build; the first time takes minutes")
execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/dev" build COMMAND_ERROR_IS_FATAL ANY)
find_package(onnxc CONFIG REQUIRED GLOBAL
  PATHS "${CMAKE_CURRENT_SOURCE_DIR}/build" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH BYPASS_PROVIDER)
