#include "compiler/driver/data_files.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <map>

#include "compiler/driver/files.h"
#include "compiler/driver/npy.h"
#include "compiler/driver/value_proto.h"
#include "compiler/support/error.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

template <class Parse>
auto parse_file(const std::string& path, const Parse& parse) {
  const std::string contents = read_file(path);
  try {
    return parse(contents);
  } catch (const CompileError& error) {
    refuse("cannot read '{}': {}", path, error.what());
  }
}

Data read_data(const std::string& path, const onnxc_port& port) {
  return parse_file(path, [&](const std::string& contents) {
    return path.ends_with(".npy") ? Data::of(parse_npy(contents))
                                  : parse_value_proto(contents, port);
  });
}

bool is_map(const onnxc_port& port) { return (port.flags & ONNXC_PORT_MAP) != 0; }

// The first port of each of the graph's inputs, since a map takes two.
std::vector<size_t> first_ports(Ports ports) {
  std::vector<size_t> firsts;
  for (size_t k = 0; k < ports.size(); k += is_map(ports[k]) ? 2 : 1) firsts.push_back(k);
  return firsts;
}

void read_graph_input(const std::string& path, Ports ports, size_t first,
                      std::vector<Data>& inputs) {
  if (!is_map(ports[first])) {
    inputs[first] = read_data(path, ports[first]);
    return;
  }
  const auto parse = [&](const std::string& contents) {
    return parse_map_proto(contents, ports[first + 1]);
  };
  std::ranges::copy(parse_file(path, parse), &inputs[first]);
}

// The files KIND_K.pb or KIND_K.npy, by K.
std::map<size_t, std::string> numbered_files(const std::string& data_set, const std::string& kind,
                                             size_t port_count) {
  std::map<size_t, std::string> files;
  for (const std::string& path : list_folder(data_set)) {
    const std::string name = name_of_file(path);
    llvm::StringRef rest = name;
    size_t number = 0;
    if (!rest.consume_front(kind + "_") || rest.consumeInteger(10, number)) continue;
    if (rest != ".pb" && rest != ".npy") continue;
    if (number >= port_count)
      refuse("there is {}, but the model has {} {}s", name, port_count, kind);
    files.emplace(number, path);
  }
  return files;
}

}  // namespace

std::vector<Data> read_named_inputs(const NamedFiles& files, Ports ports) {
  std::vector<Data> inputs(ports.size());
  for (const auto& [name, path] : files) {
    const auto keys = std::ranges::find(ports, name + ".keys", &onnxc_port::name);
    if (keys != ports.end() && is_map(*keys)) {
      read_graph_input(path, ports, keys - ports.begin(), inputs);
      continue;
    }
    const auto port = std::ranges::find(ports, name, &onnxc_port::name);
    if (port == ports.end()) {
      refuse("the model has no input '{}'; its inputs are: {}", name,
             join(ports, ", ", [](const onnxc_port& input) { return input.name; }));
    }
    inputs[port - ports.begin()] = read_data(path, *port);
  }
  return inputs;
}

bool is_test_case(const std::string& folder) { return llvm::sys::fs::exists(model_in(folder)); }

std::string model_in(const std::string& test_case) { return test_case + "/model.onnx"; }

std::vector<std::string> data_sets_in(const std::string& test_case) {
  std::vector<std::string> folders = list_folder(test_case);
  std::erase_if(folders, [](const std::string& folder) {
    return !name_of_file(folder).starts_with("test_data_set_");
  });
  if (folders.empty()) refuse("'{}' holds no folder test_data_set_N", test_case);
  return folders;
}

std::vector<Data> read_inputs(const std::string& data_set, Ports ports) {
  const std::vector<size_t> firsts = first_ports(ports);
  const auto files = numbered_files(data_set, "input", firsts.size());
  std::vector<size_t> required;
  for (const size_t k : firsts) {
    if (!(ports[k].flags & ONNXC_PORT_DEFAULT)) required.push_back(k);
  }
  // ONNX's own cases leave out of the count the inputs that are also initializers.
  const bool skips_defaults = !files.empty() && files.rbegin()->first < required.size();
  std::vector<Data> inputs(ports.size());
  for (const auto& [number, path] : files) {
    read_graph_input(path, ports, (skips_defaults ? required : firsts)[number], inputs);
  }
  return inputs;
}

std::vector<Data> read_outputs(const std::string& data_set, Ports ports) {
  const auto files = numbered_files(data_set, "output", ports.size());
  std::vector<Data> outputs;
  for (size_t k = 0; k < ports.size(); ++k) {
    if (!files.contains(k)) refuse("output_{}.pb is missing", k);
    outputs.push_back(read_data(files.at(k), ports[k]));
  }
  return outputs;
}

}  // namespace onnxc::driver
