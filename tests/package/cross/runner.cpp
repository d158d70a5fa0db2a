// runner LIBRARY runs the model `model` on each set of inputs on stdin, and writes its outputs.
// A value is its kind and element type, then a sequence's length and tensors, or a tensor's rank,
// shape and elements. All but the elements are int64.

#include <dlfcn.h>

#include <iostream>
#include <vector>

#include "onnxc/c_api.h"
#include "onnxc/element_type.h"

namespace {

int64_t bytes_of(const onnxc_value& tensor) {
  int64_t bytes = onnxc::size_of(static_cast<onnxc::ElementType>(tensor.type));
  for (int axis = 0; axis < tensor.rank; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

class Reader {
 public:
  const onnxc_value* read_values(int64_t count) {
    std::vector<onnxc_value> values(count);
    for (onnxc_value& value : values) value = read_value();
    return lists_.emplace_back(std::move(values)).data();
  }

 private:
  onnxc_value read_value() {
    onnxc_value value = {.kind = static_cast<int32_t>(*read(8))};
    if (value.kind == ONNXC_ABSENT) return value;
    value.type = static_cast<int32_t>(*read(8));
    if (value.kind == ONNXC_SEQUENCE) {
      value.length = *read(8);
      value.tensors = read_values(value.length);
    } else {
      value.rank = static_cast<int32_t>(*read(8));
      value.shape = read(8 * value.rank);
      value.data = read(bytes_of(value));
    }
    return value;
  }

  const int64_t* read(int64_t bytes) {
    int64_t* data = blocks_.emplace_back(bytes / 8 + 1).data();
    std::cin.read(reinterpret_cast<char*>(data), bytes);
    return data;
  }

  std::vector<std::vector<int64_t>> blocks_;
  std::vector<std::vector<onnxc_value>> lists_;
};

void write(int64_t number) { std::cout.write(reinterpret_cast<const char*>(&number), 8); }

void write(const onnxc_value& value) {
  write(value.kind);
  if (value.kind == ONNXC_ABSENT) return;
  write(value.type);
  if (value.kind == ONNXC_SEQUENCE) {
    write(value.length);
    for (int64_t i = 0; i < value.length; ++i) write(value.tensors[i]);
  } else {
    write(value.rank);
    for (int axis = 0; axis < value.rank; ++axis) write(value.shape[axis]);
    std::cout.write(static_cast<const char*>(value.data), bytes_of(value));
  }
}

template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

}  // namespace

int main(int, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  if (library == nullptr) {
    std::cerr << dlerror();
    return 1;
  }
  const onnxc_signature& ports = *call<const onnxc_signature*>(library, "model_signature");
  const onnxc_options options = {.threads = 2};
  onnxc_model* model = nullptr;
  int status = call<int>(library, "model_create", &options, &model);
  while (status == ONNXC_OK && std::cin.get() != EOF) {  // a byte announces each run
    Reader reader;
    std::vector<onnxc_value> outputs(ports.output_count);
    status = call<int>(library, "model_run", model, reader.read_values(ports.input_count),
                       ports.input_count, outputs.data(), outputs.size());
    for (const onnxc_value& output : outputs) write(output);
  }
  std::cerr << call<const char*>(library, "model_error", model);
  call<void>(library, "model_destroy", model);
  return status;
}
