#include "cpu/depthwise.h"
#include "cpu/paired.h"
#include "cpu/patches.h"

namespace onnxc::cpu {
namespace {

// The pointwise product waits for a band of this many pixels, to reuse its weights.
constexpr int64_t kBandPixels = 8 * kTileRows;

class Bottleneck {
 public:
  Bottleneck(Context& host, const BottleneckConv& p)
      : p_(p),
        channels_(p.shape.filters),
        // Without a stride, the depthwise kernel takes lines in pairs.
        band_(round_up(ceil_div(kBandPixels, p.depthwise_width.output),
                       p.depthwise_height.stride == 1 ? 2 : 1)),
        ring_lines_(last_line(band_ - 1) + p.depthwise_height.pad + 1),
        line_size_(p.width.output * channels_),
        ring_size_(round_up(ring_lines_ * line_size_, kPanel)),
        band_size_(round_up(band_ * p.depthwise_width.output * channels_, kPanel)),
        first_depth_(p.height.kernel * p.width.kernel * p.shape.channels),
        scratch_size_(
            ring_size_ + band_size_ +
            std::max(pairing_scratch(p.first_balance, kMaxBlockRows, first_depth_),
                     pairing_scratch(p.balance, band_ * p.depthwise_width.output, channels_))),
        first_(host, p, float_encoding(p.shape),
               checked_bytes(sizeof(float), {host.threads(), scratch_size_})) {}

  // Output lines [y, end) of one image.
  void run(int worker, int64_t image, int64_t y, int64_t end) const {
    float* ring = static_cast<float*>(first_.extra()) + worker * scratch_size_;
    float* band = ring + ring_size_;
    const ConvAxis& height = p_.depthwise_height;
    const int64_t width = p_.depthwise_width.output;
    const DepthwiseFilter filter{height, p_.depthwise_width, channels_, p_.depthwise_w};
    for (int64_t expanded = 0; y < end; y += band_) {
      const int64_t lines = std::min(band_, end - y);
      const int64_t needed = std::min(last_line(y + lines - 1) + 1, height.input);
      expand(image, std::max(expanded, y * height.stride - height.pad), needed, ring);
      expanded = std::max(expanded, needed);
      depthwise_lines(
          filter, {ring, line_size_, channels_, ring_lines_}, {y, y + lines, 0, width},
          {band, channels_, p_.depthwise_bias, nullptr, p_.depthwise_low, p_.depthwise_high});
      project(band, (image * height.output + y) * width, lines * width);
    }
  }

 private:
  // Of those that the depthwise convolution reads for output line y.
  int64_t last_line(int64_t y) const {
    const ConvAxis& height = p_.depthwise_height;
    return y * height.stride + (height.kernel - 1) * height.dilation - height.pad;
  }

  // Lines [y, end) of the first convolution, into their places in the ring.
  void expand(int64_t image, int64_t y, int64_t end, float* ring) const {
    const int64_t width = p_.width.output;
    const int64_t capacity = ring_lines_ * width;

    for (int64_t pixel = y * width, count = 0; pixel < end * width; pixel += count) {
      const int64_t place = pixel % capacity;
      count = std::min({end * width - pixel, capacity - place, kMaxBlockRows});
      int64_t offsets[kMaxBlockRows];
      first_.locate(image * p_.height.output * width + pixel, count, offsets);
      Block<float> block = first_.block_of(0, 0, offsets, count);
      block.result = {
          ring + place * channels_, channels_, p_.first_bias, nullptr, p_.first_low, p_.first_high};
      multiply_floats(block, {p_.first_balance, channels_, first_depth_, 0},
                      ring + ring_size_ + band_size_, {}, 0, 0);
    }
  }

  void project(float* band, int64_t row, int64_t rows) const {
    const Block<float> block{.rows = rows,
                             .columns = p_.filters,
                             .depth = channels_,
                             .a = {band, channels_},
                             .b = {p_.pointwise_w, channels_ * kPanel},
                             .result = result_of(p_, p_.filters).at(row, 0)};
    multiply_floats(block, {p_.balance, p_.filters, channels_, 0}, band + band_size_, p_.epilogue,
                    row, 0);
  }

  const BottleneckConv& p_;
  int64_t channels_;
  int64_t band_;  // in output lines
  int64_t ring_lines_;
  int64_t line_size_;
  int64_t ring_size_;
  int64_t band_size_;
  int64_t first_depth_;
  int64_t scratch_size_;
  Patches<float, float> first_;
};

}  // namespace

void bottleneck_conv(Context& host, const BottleneckConv& p) {
  const int64_t height = p.depthwise_height.output;
  if (p.shape.batch == 0 || height == 0 || p.depthwise_width.output == 0) return;
  const Bottleneck bottleneck(host, p);
  // Each range expands again the lines that it shares with the one before it, so they are few.
  constexpr int64_t kLeastLines = 3;
  const int64_t lines = p.shape.batch * height;
  const int64_t work = p.depthwise_width.output * p.shape.filters * (p.shape.channels + p.filters);
  const int64_t grain = std::max({kLeastLines, grain_for(work), lines / host.threads()});
  host.parallel_for(lines, grain, [&](int64_t line, int64_t end) {
    for (int64_t image = line / height; image * height < end; ++image) {
      bottleneck.run(worker_of(host), image, std::max<int64_t>(line - image * height, 0),
                     std::min(end - image * height, height));
    }
  });
}

}  // namespace onnxc::cpu
