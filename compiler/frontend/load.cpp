#include <google/protobuf/io/coded_stream.h>
#include <onnx/onnx_pb.h>

#include <climits>

#include "compiler/frontend/external_data.h"
#include "compiler/frontend/graph_proto.h"
#include "compiler/frontend/limits.h"

namespace onnxc::frontend {
namespace {

// A subgraph is three messages deep. The slack lets the nesting limit be refused by name.
constexpr int kMaxMessageDepth = 4 * 3 * kMaxNesting;

std::shared_ptr<const onnx::ModelProto> parse(const std::string& path) {
  const SharedBytes file = map_file(path);
  const std::string_view bytes = file.bytes;
  if (bytes.empty()) refuse("'{}' is empty", path);
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM") {
    refuse("'{}' is in ONNX Runtime's .ort format; compile the .onnx file it was made from", path);
  }
  if (bytes.size() > INT_MAX) {
    refuse("'{}' is over protobuf's limit of 2 GiB; save the model with external data", path);
  }
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  auto proto = std::make_shared<onnx::ModelProto>();
  if (!proto->ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    refuse("'{}' is truncated, or is not an ONNX model", path);
  }
  if (!proto->has_graph())
    refuse("'{}' holds no graph: it is truncated or not an ONNX model", path);
  return proto;
}

}  // namespace

std::unique_ptr<OnnxModel> load_model(const std::string& path) {
  const auto proto = parse(path);
  ExternalData external(path);
  auto model = std::make_unique<OnnxModel>();
  convert(*proto, {proto, &external}, *model);
  model->files = external.paths();
  model->files.insert(model->files.begin(), path);
  return model;
}

}  // namespace onnxc::frontend
