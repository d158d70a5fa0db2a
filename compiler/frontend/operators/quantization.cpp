#include "compiler/dense/cuda_bytes.h"
#include "compiler/frontend/extensions.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/requantize.h"

namespace onnxc::frontend {
namespace {

// The element of a scale or zero point that applies to each element of x.
class Parameter {
 public:
  Parameter(Op& op, int position, const std::string& name) : tensor_(op.input(position)) {
    const int64_t axis = op.integer_or("axis", 1);
    block_size_ = op.integer_or("block_size", 0);
    if (block_size_ < 0 || block_size_ > kMaxSize) refuse("block_size is {}", block_size_);
    if (!tensor_) return;
    if (op.version() < 13) require_equal(tensor_.count(), 1, "the number of elements of " + name);
    const Tensor x = op.input(0);
    // A length that is left open may turn out to be 1.
    if (has_open_length(tensor_) && (axis >= x.rank() || axis < -x.rank())) {
      tensor_ = with_length(tensor_, 1);
    }
    if (proven(eq(tensor_.count(), 1))) return;
    axis_ = normalize_axis(axis, x.rank());
    if (block_size_ == 0) {
      require_rank(tensor_, 1, name);
      if (has_open_length(tensor_)) {
        require_broadcast(tensor_.shape(), {x.dim(*axis_)}, name);
        tensor_ = broadcast_to(tensor_, {x.dim(*axis_)});
      }
      require_shape(tensor_, {x.dim(*axis_)}, name);
    } else {
      require_shape(tensor_, with(x.shape(), *axis_, ceil_div(x.dim(*axis_), block_size_)), name);
    }
  }

  explicit operator bool() const { return static_cast<bool>(tensor_); }
  bool is_single() const { return !axis_; }

  Expr at(const Index& i) const {
    if (!axis_) return tensor_(Index(tensor_.rank(), 0));
    return block_size_ == 0 ? tensor_(i[*axis_])
                            : tensor_(with(i, *axis_, i[*axis_] / block_size_));
  }

 private:
  Tensor tensor_;
  std::optional<int> axis_;  // none when one value serves the whole tensor
  int64_t block_size_ = 0;
};

Type type_or(Op& op, const std::string& attribute, Type otherwise) {
  return op.integer_or(attribute, 0) != 0 ? op.element_type(attribute) : otherwise;
}

void quantize(Op& op) {
  const Tensor x = op.input(0);
  const Type type = type_or(op, "output_dtype", op.has_input(2) ? op.input(2).type() : kUInt8);
  if (op.has_input(2) && op.input(2).type() != type) {
    refuse("output_dtype is {}, but y_zero_point is {}", type, op.input(2).type());
  }
  if (bit_width(type) > (is_integer(type) ? 16 : 8) || type == kBool) {
    refuse("{} is not a quantized type", type);
  }
  const Type scale_type = op.input(1).type();
  const bool scale_can_divide = is_float(scale_type) && scale_type != kFloat8E8M0;
  const Type precision = type_or(op, "precision", scale_can_divide ? scale_type : kFloat32);
  if (!is_float(precision)) refuse("precision is {}, expected a float type", precision);
  const bool saturate = op.flag("saturate");
  const Parameter scale(op, 1, "y_scale");
  const Parameter zero_point(op, 2, "y_zero_point");
  if (scale.is_single() && zero_point.is_single() && precision == kFloat32) {
    const Expr zero = zero_point ? zero_point.at({}) : 0;
    if (const Tensor y = requantize(x, scale.at({}), zero, type)) return op.set_output(y);
  }
  op.set_output(compute(x.shape(), type, [&](const Index& i) {
    Expr y = widen(cast(cast(x(i), precision) / cast(scale.at(i), precision), precision));
    if (is_integer(type)) y = round(y);
    if (zero_point && !(is_integer(type) && zero_point.at(i).as_real() == 0))
      y = y + cast(zero_point.at(i), y.type());
    if (is_integer(type)) return clamp_to_range_of(type, y);
    return saturate ? saturate_for(y, type) : y;
  }));
}

void dequantize(Op& op) {
  const Tensor x = op.input(0);
  const Type type = type_or(op, "output_dtype", op.input(1).type());
  if (!is_float(type)) refuse("output_dtype is {}, expected a float type", type);
  const Parameter scale(op, 1, "x_scale");
  const Parameter zero_point(op, 2, "x_zero_point");
  op.set_output(compute(x.shape(), type, [&](const Index& i) {
    Expr steps = cast(x(i), kFloat32);
    if (zero_point && zero_point.at(i).as_real() != 0)
      steps = steps - cast(zero_point.at(i), kFloat32);
    return steps * scale.at(i);
  }));
}

void quantize_dynamically(Op& op) {
  constexpr double kSteps = 255;
  const Tensor x = op.input(0);
  if (const Tensors results = dense::call_dynamic_quantization(x); !results.empty()) {
    for (int k = 0; k < 3; ++k) op.set_output(k, results[k]);
    return;
  }
  const auto bound = [&](Primitive extreme) {
    const Tensor found = reshape(reduce_axes(extreme, x, Exprs(x.rank(), boolean(true))), {});
    return map(found, kFloat32, [&](Expr value) { return apply(extreme, value, 0); });
  };
  const Tensor low = bound(Primitive::kMin);
  const Tensor scale = map(low, bound(Primitive::kMax), kFloat32, [&](Expr least, Expr most) {
    return select(eq(least, most), cast(1, kFloat32), most - least) / kSteps;
  });
  const Tensor zero_point = map(low, scale, kUInt8, [](Expr least, Expr step) {
    return clamp_to_range_of(kUInt8, round(-least / step));
  });
  op.set_output(0, map({x, scale, zero_point}, kUInt8, [](const Exprs& e) {
                  return clamp_to_range_of(kUInt8, round(e[0] / e[1]) + cast(e[2], kFloat32));
                }));
  op.set_output(1, scale);
  op.set_output(2, zero_point);
}

// The inputs are the result's scale and zero point, then each part with its own. No function can
// take so many, and no schema has checked them.
void qlinear_concat(Op& op) {
  const Tensors inputs = op.inputs();
  if (inputs.size() < 5 || inputs.size() % 3 != 2) {
    refuse("it has {} inputs, expected 2 and then 3 for each part", inputs.size());
  }
  const Type type = inputs[1] && inputs[1].type() == kInt8 ? kInt8 : kUInt8;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Type expected = k % 3 == 0 ? kFloat32 : type;
    if (!inputs[k] || inputs[k]->is_sequence || inputs[k].type() != expected) {
      refuse("input {} is not a tensor of {}", k, expected);
    }
  }
  const auto scale = [&](size_t k) { return only_element(inputs[k], "a scale"); };
  const auto zero = [&](size_t k) {
    return cast(only_element(inputs[k], "a zero point"), kFloat32);
  };
  Tensors parts;
  for (size_t k = 2; k < inputs.size(); k += 3) {
    require_rank(inputs[k], inputs[2].rank(), "a part");
    parts.push_back(map(inputs[k], type, [&](Expr x) {
      const Expr value = (cast(x, kFloat32) - zero(k + 2)) * scale(k + 1);
      return clamp_to_range_of(type, round(value / scale(0)) + zero(1));
    }));
  }
  op.set_output(concat(parts, normalize_axis(op.integer("axis"), inputs[2].rank())));
}

const Family kQuantization([](KernelTable& table) {
  table.add("QuantizeLinear", {10, 13, 19, 21, 23, 24, 25}, quantize);
  table.add("DequantizeLinear", {10, 13, 19, 21, 23, 24, 25}, dequantize);
  table.add("DynamicQuantizeLinear", {11}, quantize_dynamically);
  table.add("QLinearConcat", {1}, qlinear_concat, kMicrosoftDomain);
});

}  // namespace
}  // namespace onnxc::frontend
