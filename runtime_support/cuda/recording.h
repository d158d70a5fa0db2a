#pragma once

#include <list>
#include <optional>
#include <vector>

#include "cuda/capture.h"

namespace onnxc::cuda {

// The work of one run as a CUDA graph, which stands in for later runs with the same key.
class Recording {
 public:
  // Notes the ports of the plain run that has just been queued.
  Recording(const Context::State& state, std::vector<std::byte> key);

  const std::vector<std::byte>& key() const { return key_; }

  // Queues the run, recording it first if need be. False, with only inputs and outputs bound, when
  // it has to run plainly.
  bool replay(Context::State& state, Execute execute);

 private:
  struct Binding {
    int position;
    size_t bytes;
    std::vector<int64_t> shape;  // of an output
    void* address = nullptr;     // that the graph uses
    bool is_staged = false;
  };
  // An output that the host computed from the key alone.
  struct HostOutput {
    int position;
    std::vector<int64_t> shape;
    std::vector<std::byte> contents;
  };

  void bind(Context::State& state);
  void record(Context::State& state, Execute execute);

  std::vector<std::byte> key_;
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  std::vector<HostOutput> host_outputs_;
  size_t uploaded_bytes_;
  std::optional<PinnedArena> uploads_;
  CapturedGraph graph_;
  bool is_hopeless_ = false;
};

// The recordings of the most recent keys. A key holds all that steers the host's side of a run:
// the shapes of the inputs, and the contents of those that the host reads.
class Recordings {
 public:
  // Queues a run of `execute`, from a graph when it can.
  void run(Context::State& state, Execute execute);

 private:
  bool make_key(onnxc::Context& host);

  std::list<Recording> recent_;  // the latest first
  std::vector<std::byte> key_;
};

}  // namespace onnxc::cuda
