#pragma once

#include "compiler/ir/program.h"

// The second half of placement: bringing values to the nodes that read them.
namespace onnxc::planner {

bool is_generated_kernel(const ir::Node& node);

// Appends a kernel that stores `expr`, where compute() might keep it on the host.
ir::Value* stored_scalar(ir::Expr expr);

// Computes the same tensor, for when the host cannot work out its address.
ir::Compute copy_in_place_of(const ir::Alias& alias);

// A strided operand's element.
ir::Expr element_of(const ir::Argument& operand, const ir::Index& index);

// Points a strided operand past any Alias.
void read_storage(ir::Argument& operand);

// Whether a tensor is known to hold no more elements than shapes, axes and the like do.
bool is_small(const ir::Value& value);

// The value whose memory `value` views. A view of a constant counts as its own storage, since it
// can lie on either device.
ir::Value* storage_of(ir::Value* value);

// What a placed node reads, apart from the results of its blocks, and on which device.
struct Reads {
  FunctionRef<void(ir::Value*&, ir::Device)> operand;
  FunctionRef<void(ir::Expr&, ir::Device)> expr;
};
void for_each_read(ir::Node& node, const Reads& reads);

// Makes every node read a value on the right device, given the devices of all nodes and values.
void insert_transfers(ir::Program& program);

// Whether a node is an upload or download that insert_transfers() added.
bool is_copy(const ir::Node& node);

}  // namespace onnxc::planner
