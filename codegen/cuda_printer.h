#pragma once

#include <string>
#include <vector>

#include "codegen/cuda_teams.h"

// What the CUDA schedules add to the shared parameters and printer.
namespace onnxc::codegen {

// The parameters through which a kernel reports bad data.
class Faults {
 public:
  // `text` names the node of an index, or is the message of a check.
  std::string name(const std::string& text);
  std::string checked_index(const std::string& index, const std::string& extent,
                            const std::string& where);
  void add_to(std::vector<std::string>& parameters, std::vector<std::string>& arguments) const;

 private:
  std::vector<std::string> texts_;
};

struct DefinedKernel {
  std::string name;
  std::vector<std::string> arguments;

  // Starts it with a LaunchShape.
  void launch(const std::string& shape, const LaunchSite& site) const;
};

class CudaParameters : public KernelParameters {
 public:
  using KernelParameters::KernelParameters;

  std::string checked_index(const std::string& index, const std::string& extent,
                            const std::string& where) override {
    return faults_.checked_index(index, extent, where);
  }

  // `bounds` are the arguments of __launch_bounds__.
  DefinedKernel define(const std::string& body, const std::string& bounds,
                       const LaunchSite& site) const;

 private:
  Faults faults_;
};

class CudaPrinter : public ExprPrinter {
 public:
  using ExprPrinter::ExprPrinter;

  // Writes `function(limit, [&](int64_t item<more>) { body(item) });`. `limit` may be empty.
  void for_each(const std::string& function, const std::string& limit,
                FunctionRef<void(const std::string& item)> body, const std::string& more = "");

  // Gives `variables` their values at position `item` of their nested loops.
  void bind_position(const std::string& item, const ir::Index& variables);
  // Takes the innermost position off `item` and returns its name; the outermost takes what is left.
  std::string split_off(const std::string& item, ir::Expr extent, bool is_outermost);

  // Writes a whole nest. `function` shares out its trips among threads.
  void store_by_threads(const LoopNest& nest, const std::string& function);
  // The same for the threads of `team`.
  void store_by_teams(const LoopNest& nest, const Teams& teams);

 private:
  // Loads, and the arrays that hold them. Null for rows that registers cannot hold.
  using HeldRows = std::optional<std::vector<std::pair<ir::Expr, std::string>>>;

  // Reads what a row's passes need into registers, once and before any store.
  HeldRows hold_rows(const LoopNest& nest, const Teams& teams);
  std::string held_count(ir::Expr length);
  // Names the array that `function` fills with `load` at each of a thread's turns.
  std::string hold(ir::Expr load, const ir::Index& variables, const std::string& function,
                   const std::string& limit);
  // The last pass over a row that is not held.
  void store_in_batches(const LoopNest& nest, const ir::Index& columns);
  // Writes one pass of `team` over the loops of `variables`.
  void pass(const ir::Index& variables, ir::Expr length, const HeldRows& held,
            FunctionRef<void()> body);
  // Names a reduction that the threads of `team` work out together.
  void name_with_team(ir::Expr reduction, const HeldRows& held);
  // The statement of one trip of a nest, whose loop variables are bound.
  void store(const LoopNest& nest);
  void combine_atomically(const LoopNest& nest);
};

}  // namespace onnxc::codegen
