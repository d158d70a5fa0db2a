#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/driver/commands.h"
#include "compiler/driver/data.h"
#include "onnxc/c_api.h"

// Inputs and expected outputs on disk. Each result has one entry per port.
namespace onnxc::driver {

using Ports = std::span<const onnxc_port>;

// Ports that `files` does not name are absent.
std::vector<Data> read_named_inputs(const NamedFiles& files, Ports ports);

// A folder in ONNX's test layout holds model.onnx and folders test_data_set_N, which hold
// input_K.pb and output_K.pb.
bool is_test_case(const std::string& folder);
std::string model_in(const std::string& test_case);
std::vector<std::string> data_sets_in(const std::string& test_case);  // at least one
std::vector<Data> read_inputs(const std::string& data_set, Ports ports);
std::vector<Data> read_outputs(const std::string& data_set, Ports ports);

}  // namespace onnxc::driver
