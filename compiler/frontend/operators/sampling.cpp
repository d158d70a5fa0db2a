// Operators that sample an image at coordinates taken from a tensor.

#include "compiler/frontend/interpolation.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/padding.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/window.h"
#include "compiler/ir/rewrite.h"

namespace onnxc::frontend {
namespace {

struct GridMethod {
  Filter filter;
  Border border = Border::kConstant;
  bool align_corners = false;
};

GridMethod read_grid_method(Op& op) {
  GridMethod method{.align_corners = op.flag("align_corners")};
  method.filter.kind =
      op.version() < 20 ? read_enum<Interpolation>(op, "mode", {"nearest", "bilinear", "bicubic"})
                        : read_enum<Interpolation>(op, "mode", {"nearest", "linear", "cubic"});
  const Border borders[] = {Border::kConstant, Border::kEdge,
                            method.align_corners ? Border::kReflect : Border::kSymmetric};
  method.border = borders[read_choice(op, "padding_mode", {"zeros", "border", "reflection"})];
  return method;
}

// For each tap and grid point, a position on one axis of the image and its weight. The channels
// share them.
struct AxisTaps {
  Tensor positions;
  Tensor weights;
};

AxisTaps taps_on_axis(Tensor grid, int component, Expr size, const GridMethod& method, Type type) {
  const bool nearest = method.filter.kind == Interpolation::kNearest;
  const int radius = method.filter.radius();
  const Shape table = inserted(without(grid.shape(), grid.rank() - 1), 0, nearest ? 1 : 2 * radius);
  const auto source = [&](const Index& i) {
    const Expr shifted = widen(grid(joined(without(i, 0), {component}))) + 1;
    const Expr length = cast(size, shifted.type());
    return method.align_corners ? shifted / 2 * (length - 1) : (shifted * length - 1) / 2;
  };
  const auto position = [&](const Index& i) {
    if (nearest) return floor_position(round(source(i)));
    return floor_position(source(i)) - radius + 1 + i[0];
  };
  const auto weight = [&](const Index& i) {
    const Expr x = source(i);
    const Expr distance = cast(i[0] - radius + 1, x.type()) - (x - floor(x));
    const Expr value = nearest ? Expr(1.0) : method.filter.weight(distance);
    if (method.border != Border::kConstant) return value;
    return select(is_inside({position(i)}, {size}), value, 0.0);
  };
  return {compute(table, kInt64,
                  [&](const Index& i) { return fold_position(position(i), size, method.border); }),
          compute(table, type, weight)};
}

void grid_sample(Op& op) {
  const Tensor x = op.input(0);
  const Tensor grid = op.input(1);
  const Shape image = spatial_shape(x, "X");
  const int rank = x.rank() - 2;
  require_rank(grid, x.rank(), "grid");
  require_shape(grid, with(with(grid.shape(), 0, x.dim(0)), rank + 1, rank), "grid");
  const Shape shape = joined(subrange(x.shape(), 0, 2), subrange(grid.shape(), 1, rank + 1));
  require(product(image) > 0 || eq(product(shape), 0), "cannot sample an empty image");

  const GridMethod method = read_grid_method(op);
  const bool nearest = method.filter.kind == Interpolation::kNearest;
  const Type type = nearest ? kFloat32 : interpolation_type(x.type());
  std::vector<AxisTaps> axes;
  for (int k = 0; k < rank; ++k) {
    axes.push_back(taps_on_axis(grid, rank - 1 - k, image[k], method, type));
  }
  const Expr zero = zero_of(x.type());
  const Tensor y = compute(shape, nearest ? x.type() : type, [&](const Index& i) {
    const auto sample = [&](const Index& tap) {
      Index source = subrange(i, 0, 2);
      Expr weight = 1.0;
      for (int k = 0; k < rank; ++k) {
        const Index entry = inserted(without(i, 1), 0, tap[k]);
        source.push_back(axes[k].positions(entry));
        weight = weight * axes[k].weights(entry);
      }
      return Tap{cast(weight, type), x(source)};
    };
    if (!nearest) return weighted_sum(Shape(rank, 2 * method.filter.radius()), sample);
    const Tap only = sample(Index(rank, 0));
    return select(eq(only.weight, 0), zero, only.element);
  });
  // Unlike Resize, which rounds, it is specified to cast.
  op.set_output(cast(y, x.type()));
}

void affine_grid(Op& op) {
  const Tensor theta = op.input(0);
  const Shape size =
      as_shape(read_integers(with_length(op.input(1), declared_output_rank(op))), "size");
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) refuse("size has {} values, expected 4 or 5", size.size());
  require_shape(theta, {size[0], rank, rank + 1}, "theta");
  const bool align_corners = op.flag("align_corners");
  // In float64, so that terms which cancel leave nothing behind.
  const auto normalized = [&](Expr position, Expr length) {
    const Expr twice = cast(2 * position + 1 - length, kFloat64);
    if (!align_corners) return twice / cast(length, kFloat64);
    return select(length > 1, twice / cast(length - 1, kFloat64), -1.0);
  };
  op.set_output(compute(joined(without(size, 1), {rank}), theta.type(), [&](const Index& i) {
    const auto factor = [&](int column) { return cast(theta(i[0], i.back(), column), kFloat64); };
    Expr total = factor(rank);
    for (int k = 0; k < rank; ++k) {
      total = total + factor(k) * normalized(i[rank - k], size[rank + 1 - k]);
    }
    return total;
  }));
}

// Starts the call of a kernel that pools regions of x to `pooled` bins. `corners` is [regions, 4].
CallBuilder pool_regions(Op& op, const char* kernel, Tensor corners, Tensor images,
                         const Shape& pooled) {
  const Tensor x = widen(op.input(0));
  require_rank(x, 4, "X");
  const Expr regions = corners.dim(0);
  require(eq(regions, 0) || x.dim(0) * x.dim(2) * x.dim(3) > 0, "X is empty, but has regions");
  const Tensor checked_images =
      map(images, kInt64, [&](Expr image) { return checked_index(cast(image, kInt64), x.dim(0)); });
  const double scale = op.real("spatial_scale");
  const Tensor scaled = map(corners, x.type(), [&](Expr corner) { return corner * scale; });
  CallBuilder call("region_pool", kernel, {x.type()});
  call.scalar("regions", regions).scalar("channels", x.dim(1));
  call.scalar("height", x.dim(2)).scalar("width", x.dim(3));
  call.scalar("pooled_height", pooled[0]).scalar("pooled_width", pooled[1]);
  call.input("x", x).input("corners", scaled).input("images", checked_images);
  const Shape shape = joined({regions, x.dim(1)}, pooled);
  call.output("y", x.type(), shape);
  return call;
}

void finish_regions(Op& op, CallBuilder& call) {
  op.set_output(cast(Tensor(results_of(*call.finish())[0]), op.input(0).type()));
}

void roi_align(Op& op) {
  const Tensor corners = op.input(1);
  require_rank(corners, 2, "rois");
  require_equal(corners.dim(1), 4, "the width of rois");
  require_shape(op.input(2), {corners.dim(0)}, "batch_indices");
  const Shape pooled = {op.integer("output_height"), op.integer("output_width")};
  require(pooled[0] > 0 && pooled[1] > 0, "the output is {} by {}", pooled);
  const int64_t samples = op.integer("sampling_ratio");
  if (samples > INT16_MAX) refuse("sampling_ratio {} is too large", samples);
  CallBuilder call =
      pool_regions(op, "roi_align", corners, op.input(2), as_shape(pooled, "the output"));
  call.scalar("samples", samples);
  call.flag("half_pixel",
            op.version() >= 16 && read_choice(op, "coordinate_transformation_mode",
                                              {"half_pixel", "output_half_pixel"}) == 0);
  call.flag("takes_maximum", read_choice(op, "mode", {"avg", "max"}) == 1);
  finish_regions(op, call);
}

void max_roi_pool(Op& op) {
  const Tensor rois = op.input(1);
  require_rank(rois, 2, "rois");
  require_equal(rois.dim(1), 5, "the width of rois");
  const Tensor images = reshape(slice(rois, 1, 0, 1), {rois.dim(0)});
  CallBuilder call = pool_regions(op, "max_roi_pool", slice(rois, 1, 1, 4), images,
                                  to_exprs(per_axis(op, "pooled_shape", 2, 1)));
  finish_regions(op, call);
}

const Family kSampling([](KernelTable& table) {
  table.add("GridSample", {16, 20, 22}, grid_sample);
  table.add("AffineGrid", {20}, affine_grid);
  table.add("RoiAlign", {10, 16, 22}, roi_align);
  table.add("MaxRoiPool", {1, 22}, max_roi_pool);
});

}  // namespace
}  // namespace onnxc::frontend
