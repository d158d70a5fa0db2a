// Pools, and the operators that undo a sliding window.

#include "compiler/frontend/definition.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/padding.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/window.h"
#include "compiler/ir/patterns.h"

namespace onnxc::frontend {
namespace {

// The windows over one tensor. Indices are those of the output, with its batch and channel.
class Pool {
 public:
  Pool(Tensor x, Window window)
      : x_(x), input_(spatial_shape(x, "X")), window_(std::move(window)) {}

  static Pool sliding(Op& op) {
    return {op.input(0), slide_window(op, spatial_shape(op.input(0), "X"))};
  }

  static Pool global(Op& op) {
    Window window;
    for (const Expr size : spatial_shape(op.input(0), "X")) {
      window.axes.push_back({.kernel = size, .pad_before = 0, .pad_after = 0, .output = 1});
    }
    return {op.input(0), window};
  }

  Tensor x() const { return x_; }
  Shape output() const { return joined(subrange(x_.shape(), 0, 2), window_.output()); }

  // `combine` of term(index in x) over the part of a window that lies in x.
  Expr reduce(Primitive combine, const Index& i, Formula term) const {
    return ir::reduce(combine, window_.kernel(), [&](const Index& tap) {
      const Index position = window_.position(subrange(i, 2, x_.rank()), tap);
      Expr inside = boolean(true);
      for (int k = 0; k < window_.rank(); ++k) {
        if (is_padded(k)) inside = inside && is_inside({position[k]}, {input_[k]});
      }
      const Expr value = term(joined(subrange(i, 0, 2), position));
      return select(inside, value, identity_of(combine, value.type()));
    });
  }

  // How many taps of a window lie in x, or in x and its padding but not the overhang of ceil_mode.
  Expr count_taps(const Index& i, bool with_padding) const {
    Expr count = 1;
    for (int k = 0; k < window_.rank(); ++k) {
      const WindowAxis& axis = window_.axes[k];
      if (with_padding ? !window_.ceil_mode : !is_padded(k)) {
        count = count * axis.kernel;
        continue;
      }
      const auto taps_before = [&](Expr end) {
        return clamp(ceil_div(end - axis.position(i[k + 2], 0), axis.dilation), 0, axis.kernel);
      };
      count = count * (with_padding ? taps_before(input_[k] + axis.pad_after)
                                    : taps_before(input_[k]) - taps_before(0));
    }
    return count;
  }

 private:
  bool is_padded(int k) const {
    const WindowAxis& axis = window_.axes[k];
    return window_.ceil_mode || !proven(eq(axis.pad_before + axis.pad_after, 0));
  }

  Tensor x_;
  Shape input_;
  Window window_;
};

Tensor maxima(const Pool& pool) {
  return compute(pool.output(), pool.x().type(), [&](const Index& i) {
    return pool.reduce(Primitive::kMax, i, [&](const Index& at) { return widen(pool.x()(at)); });
  });
}

Tensor averages(const Pool& pool, bool with_padding) {
  return compute(pool.output(), pool.x().type(), [&](const Index& i) {
    const Expr total =
        pool.reduce(Primitive::kAdd, i, [&](const Index& at) { return widen(pool.x()(at)); });
    return total / cast(pool.count_taps(i, with_padding), total.type());
  });
}

Tensor norms(const Pool& pool, double p) {
  if (!(p > 0)) refuse("p is {}, expected a positive number", p);
  return compute(pool.output(), pool.x().type(), [&](const Index& i) {
    const Expr total = pool.reduce(Primitive::kAdd, i,
                                   [&](const Index& at) { return power(abs(pool.x()(at)), p); });
    return power(total, 1 / p);
  });
}

// The offset in x of the first maximum of each window, or -1 for one that holds only padding.
Tensor offsets_of_maxima(const Pool& pool, Tensor y) {
  const Tensor x = pool.x();
  return compute(y.shape(), kInt64, [&](const Index& i) {
    const Expr first = pool.reduce(Primitive::kMin, i, [&](const Index& at) {
      return select(eq(x(at), y(i)) || ne(x(at), x(at)), flatten(at, x.shape()), INT64_MAX);
    });
    return select(eq(first, INT64_MAX), -1, first);
  });
}

Exprs with_spatial_axes_reversed(const Exprs& items) {
  return joined(subrange(items, 0, 2), Exprs(items.rbegin(), items.rend() - 2));
}

void max_pool(Op& op) {
  const Pool pool = Pool::sliding(op);
  const Tensor y = maxima(pool);
  op.set_output(y);
  const bool column_major = op.flag("storage_order");
  if (!op.has_output(1)) return;
  const Shape& shape = pool.x().shape();
  op.set_output(1, map(offsets_of_maxima(pool, y), kInt64, [&](Expr offset) {
                  if (!column_major) return offset;
                  const Index index = with_spatial_axes_reversed(unflatten(offset, shape));
                  return select(offset < 0, offset,
                                flatten(index, with_spatial_axes_reversed(shape)));
                }));
}

double read_p(Op& op) {
  return op.version() == 1 ? op.real("p") : static_cast<double>(op.integer("p"));
}

// A MaxPool's indices refer to its input, whose shape is output_shape. ONNX's own test has any
// others refer to the shape that the window implies, and output_shape pad or crop its end.
void max_unpool(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = op.input(1);
  const Shape input = spatial_shape(x, "X");
  require_shape(indices, x.shape(), "I");
  const Window window = read_window(op, x.rank() - 2);
  Shape shape = subrange(x.shape(), 0, 2);
  for (int k = 0; k < window.rank(); ++k) {
    const WindowAxis& axis = window.axes[k];
    shape.push_back((input[k] - 1) * axis.stride + axis.kernel - axis.pad_before - axis.pad_after);
  }
  Shape requested;
  if (op.has_input(2)) {
    requested = as_shape(read_integers(with_length(op.input(2), x.rank())), "output_shape");
    require_length(requested, x.rank(), "output_shape");
    const Expr index = indices(without_unit_loops(new_variables(x.shape())));
    if (definition_of(index).op_type == "MaxPool") shape = requested;
  }
  shape = as_shape(shape, "the output");
  const Expr count = product(shape);
  require(count > 0 || eq(x.count(), 0), "the output is empty, but X is not");
  const Expr zero = zero_of(x.type());
  const Tensor flat = scatter(full({count}, x.type(), zero), x.shape(), [&](const Index& i) {
    return Write{{checked_index(indices(i), count)}, x(i)};
  });
  const Tensor y = reshape(flat, shape);
  op.set_output(op.has_input(2) ? pad_with(y, Exprs(x.rank(), 0), requested, zero) : y);
}

// Each pixel gathers from the blocks that cover it, so nothing is written twice.
void col2im(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 3, "the input");
  const int axes = declared_output_rank(op).value_or(0) - 2;
  const Shape image = as_shape(read_integers(with_length(op.input(1), axes)), "image_shape");
  const Shape block = as_shape(read_integers(with_length(op.input(2), axes)), "block_shape");
  const Window window = slide_window(op, image, block);
  const Shape blocks = as_shape(window.output(), "the grid of blocks");
  const Expr block_size = product(block);
  require_equal(x.dim(2), product(blocks), "the number of blocks");
  require(eq(x.dim(1) % block_size, 0), "{} rows do not divide into blocks of {}",
          {x.dim(1), block_size});
  const Shape shape = joined({x.dim(0), x.dim(1) / block_size}, image);
  const Primitive combine = x.type() == kBool ? Primitive::kMax : Primitive::kAdd;
  op.set_output(compute(shape, x.type(), [&](const Index& i) {
    return reduce(combine, block, [&](const Index& tap) {
      Index source;
      Expr aligned = boolean(true);
      for (int k = 0; k < window.rank(); ++k) {
        const WindowAxis& axis = window.axes[k];
        const Expr distance = i[k + 2] - axis.position(0, tap[k]);
        source.push_back(floor_div(distance, axis.stride));
        aligned = aligned && eq(floor_mod(distance, axis.stride), 0);
      }
      const Expr value =
          widen(x(i[0], i[1] * block_size + flatten(tap, block), flatten(source, blocks)));
      return select(aligned && is_inside(source, blocks), value, zero_of(value.type()));
    });
  }));
}

const Family kPool([](KernelTable& table) {
  table.add("MaxPool", {1, 8, 10, 11, 12, 22}, max_pool);
  table.add("AveragePool", {1, 7, 10, 11, 19, 22}, [](Op& op) {
    op.set_output(averages(Pool::sliding(op), op.flag("count_include_pad")));
  });
  table.add("LpPool", {1, 2, 11, 18, 22},
            [](Op& op) { op.set_output(norms(Pool::sliding(op), read_p(op))); });
  table.add("GlobalMaxPool", {1, 22}, [](Op& op) { op.set_output(maxima(Pool::global(op))); });
  table.add("GlobalAveragePool", {1, 22},
            [](Op& op) { op.set_output(averages(Pool::global(op), false)); });
  table.add("GlobalLpPool", {1, 2, 22},
            [](Op& op) { op.set_output(norms(Pool::global(op), read_p(op))); });
  table.add("MaxUnpool", {9, 11, 22}, max_unpool);
  table.add("Col2Im", {18}, col2im);
});

}  // namespace
}  // namespace onnxc::frontend
