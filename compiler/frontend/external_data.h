#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::frontend {

// Bytes, and what keeps them alive; with no owner they are only borrowed.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  bool is_mapped = false;
};

SharedBytes map_file(const std::string& path);

// The files beside a model that hold its tensors. Each is mapped once.
class ExternalData {
 public:
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  // Refuses a location outside the model's folder.
  const SharedBytes& open(const std::string& location);
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::string model_path_;
  std::map<std::string, SharedBytes> files_;
  std::vector<std::string> paths_;
};

}  // namespace onnxc::frontend
