#pragma once

#include <algorithm>

#include "cpu/blocking.h"
#include "onnxc/cpu/conv.h"

// A convolution as a product whose rows are the windows of the input, read in place.
namespace onnxc::cpu {

// An axis without the taps that only ever meet padding, and with positions counted from the start
// of the padding that remains.
struct TrimmedAxis : ConvAxis {
  TrimmedAxis(const ConvAxis& axis, bool trim) : ConvAxis(axis) {
    if (!trim || pad == 0) return;
    skipped = std::clamp<int64_t>(ceil_div(pad - (output - 1) * stride, dilation), 0, kernel - 1);
    kernel = std::clamp(ceil_div(input + pad, dilation), skipped + 1, kernel) - skipped;
    pad -= skipped * dilation;
  }

  int64_t extent() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
  bool is_padded() const { return pad > 0 || extent() - pad > input; }

  int64_t skipped = 0;
};

// How the channels of one group and pixel become 32-bit words.
template <class Source, class Word>
struct Encoding {
  int64_t rows_of_b;
  int64_t words;
  Word padding;
  // Converts `pixels` pixels, each of `channels` channels.
  void (*convert)(const Source* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
                  int64_t channels, Word* to, int64_t to_stride);
  bool gapless;   // the channels fill their last word
  bool in_place;  // the words are the channels' own bytes, so `convert` only copies
  BlockKernel<Word> kernel;
};

template <class Parameters>
int64_t rows_per_block(const Parameters& p, int64_t rows_of_b) {
  // A result is taken to be as wide as an input.
  return block_rows(p.shape.batch * p.height.output * p.width.output, p.shape.filters,
                    p.height.kernel * p.width.kernel * rows_of_b,
                    sizeof(float) / sizeof(*p.x.data));
}

template <class Source, class Word>
class Patches {
 public:
  // Copies the input to the workspace when it needs padding or converting. `extra_bytes` more of
  // the workspace are left for the caller.
  template <class Parameters>
  Patches(Context& host, const Parameters& p, const Encoding<Source, Word>& encoding,
          size_t extra_bytes = 0)
      : shape_(p.shape),
        height_(p.height, encoding.padding == 0),
        // What remains of b must be one run of rows.
        width_(p.width, encoding.padding == 0 && height_.kernel == 1),
        encoding_(encoding),
        skipped_rows_((height_.skipped * p.width.kernel + width_.skipped) * encoding.rows_of_b),
        w_(reinterpret_cast<const Word*>(p.w) + skipped_rows_ * kPanel),
        panel_stride_(p.height.kernel * p.width.kernel * encoding.rows_of_b * kPanel),
        block_rows_(rows_per_block(p, encoding.rows_of_b)) {
    const bool padded = height_.is_padded() || width_.is_padded();
    const bool usable = encoding.in_place && holds_words(p.x);
    // Windows of one pixel do not overlap, so each block can convert its own while they are near.
    by_block_ =
        !encoding.in_place && !padded && shape_.groups == 1 && height_.kernel * width_.kernel == 1;
    const bool copies = padded || !(usable || by_block_);
    if (by_block_)
      extra_bytes = checked_bytes(sizeof(Word), {host.threads(), block_rows_, encoding.words});
    const size_t copy_bytes =
        copies ? checked_bytes(sizeof(Word), {shape_.batch, height_.extent(), width_.extent(),
                                              shape_.groups, encoding.words})
               : 0;
    const size_t tap_bytes = round_up(height_.kernel * width_.kernel * sizeof(int64_t), kAlignment);
    extra_bytes = round_up(extra_bytes, kAlignment);
    extra_ = static_cast<char*>(host.workspace(extra_bytes + tap_bytes + copy_bytes + kAlignment));
    if (copies) {
      copy(host, p.x, reinterpret_cast<Word*>(extra_ + extra_bytes + tap_bytes));
    } else {
      x_ = p.x.data - height_.pad * p.x.strides[1] - width_.pad * p.x.strides[2];
      std::copy_n(p.x.strides, 4, strides_);
      for (int axis = 0; usable && axis < 3; ++axis) strides_[axis] /= kPerWord;
    }
    list_taps(reinterpret_cast<int64_t*>(extra_ + extra_bytes));
  }

  void* extra() const { return extra_; }
  // The rows of b before the first tap that meets the input.
  int64_t skipped_rows() const { return skipped_rows_; }

  // Calls body(block, row, column) on products that cover the output, and that lack a result.
  template <class Body>
  void for_each_block(Context& host, const Body& body) const {
    const int64_t filters = shape_.filters / shape_.groups;
    // Groups share the cache lines of x and y, so with many pixels one part covers them all.
    const bool together = shape_.groups > 1 && pixels() > kMaxBlockRows;
    const int64_t groups = together ? shape_.groups : 1;
    const Partition partition{shape_.groups / groups, pixels(), together ? 1 : filters,
                              taps_ * depth_ * (together ? shape_.filters : 1), block_rows_};
    for_each_part(host, partition, [&](const Part& part) {
      int64_t offsets[kMaxBlockRows];
      locate(part.row, part.rows, offsets);
      for (int64_t group = part.batch; group < part.batch + groups; ++group) {
        Block<Word> block = block_of(group, part.column, offsets, part.rows);
        if (!together) block.columns = part.columns;
        if (by_block_) block.a = convert_block(worker_of(host), offsets, part.rows);
        body(block, part.row, group * filters + part.column);
      }
    });
  }

  // Where the windows of `count` output pixels start.
  void locate(int64_t pixel, int64_t count, int64_t* offsets) const {
    const int64_t step = width_.stride * strides_[2];
    const int64_t line = pixel / width_.output;
    int64_t image = line / height_.output;
    int64_t y = line % height_.output;
    for (int64_t x = pixel % width_.output; count > 0; x = 0) {
      int64_t offset = image * strides_[0] + y * height_.stride * strides_[1] + x * step;
      const int64_t run = std::min(count, width_.output - x);
#pragma GCC unroll 4
      for (int64_t i = 0; i < run; ++i, offset += step) *offsets++ = offset;
      count -= run;
      if (++y == height_.output) y = 0, ++image;
    }
  }

  // The product of some windows with one group's filters from `column` on, but for its result.
  Block<Word> block_of(int64_t group, int64_t column, const int64_t* offsets, int64_t rows) const {
    const int64_t filters = shape_.filters / shape_.groups;
    const int64_t panel = group * ceil_div(filters, kPanel) + column / kPanel;
    return {.rows = rows,
            .columns = filters - column,
            .depth = depth_,
            .a = {static_cast<const Word*>(x_) + group * encoding_.words, 0, offsets, taps_,
                  tap_offsets_},
            .b = {.data = w_ + panel * panel_stride_, .panel_stride = panel_stride_, .cold = true}};
  }

 private:
  static constexpr int64_t kPerWord = sizeof(Word) / sizeof(Source);

  bool holds_words(const Strided<Source, 4>& x) const {
    return (x.strides[3] == 1 || shape_.channels == 1) &&
           (x.strides[0] | x.strides[1] | x.strides[2]) % kPerWord == 0 &&
           reinterpret_cast<uintptr_t>(x.data) % sizeof(Word) == 0;
  }

  int64_t pixels() const { return shape_.batch * height_.output * width_.output; }

  Rows<Word> convert_block(int worker, const int64_t* offsets, int64_t rows) const {
    const int64_t words = encoding_.words;
    Word* converted = reinterpret_cast<Word*>(extra_) + worker * block_rows_ * words;
    const int64_t step = width_.stride * strides_[2];
    for (int64_t row = 0, end = 1; row < rows; row = end++) {
      while (end < rows && offsets[end] == offsets[end - 1] + step) ++end;
      convert(static_cast<const Source*>(x_) + offsets[row], step, strides_[3], end - row,
              converted + row * words);
    }
    return {converted, words};
  }

  void copy(Context& host, const Strided<Source, 4>& x, Word* copied) {
    x_ = copied;
    strides_[2] = shape_.groups * encoding_.words;
    strides_[1] = width_.extent() * strides_[2];
    strides_[0] = height_.extent() * strides_[1];
    const int64_t begin = std::clamp<int64_t>(width_.pad, 0, width_.extent());
    const int64_t end = std::clamp(width_.pad + width_.input, begin, width_.extent());
    // Copying a word takes about as long as this many multiply-adds.
    const int64_t grain = grain_for(16 * strides_[1]);
    host.parallel_for(shape_.batch * height_.extent(), grain, [&](int64_t line, int64_t last) {
      for (; line < last; ++line) {
        Word* to = copied + line * strides_[1];
        const int64_t y = line % height_.extent() - height_.pad;
        const int64_t filled = y >= 0 && y < height_.input ? end : begin;
        std::fill(to, to + begin * strides_[2], encoding_.padding);
        if (filled > begin) {
          convert(x.data + line / height_.extent() * x.strides[0] + y * x.strides[1] +
                      (begin - width_.pad) * x.strides[2],
                  x.strides[2], x.strides[3], end - begin, to + begin * strides_[2]);
        }
        std::fill(to + filled * strides_[2], to + strides_[1], encoding_.padding);
      }
    });
  }

  void convert(const Source* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
               Word* to) const {
    // Without gaps, groups need no separate treatment, and neither do neighbouring pixels.
    if (encoding_.gapless && channel_stride == 1 && pixel_stride == shape_.channels) {
      return encoding_.convert(from, 0, 1, 1, pixels * shape_.channels, to, 0);
    }
    const int64_t parts = encoding_.gapless ? 1 : shape_.groups;
    const int64_t channels = shape_.channels / parts;
    for (int64_t part = 0; part < parts; ++part) {
      encoding_.convert(from + part * channels * channel_stride, pixel_stride, channel_stride,
                        pixels, channels, to + part * encoding_.words,
                        shape_.groups * encoding_.words);
    }
  }

  // Neighbouring taps that are neighbours in memory count as one.
  void list_taps(int64_t* offsets) {
    const int64_t tap_stride = width_.dilation * strides_[2];
    const int64_t across = shape_.groups == 1 && tap_stride == encoding_.words ? 1 : width_.kernel;
    taps_ = height_.kernel * across;
    depth_ = width_.kernel / across * encoding_.rows_of_b;
    tap_offsets_ = offsets;
    for (int64_t y = 0; y < height_.kernel; ++y) {
      for (int64_t x = 0; x < across; ++x) {
        *offsets++ = y * height_.dilation * strides_[1] + x * tap_stride;
      }
    }
  }

  ConvShape shape_;
  TrimmedAxis height_;
  TrimmedAxis width_;
  Encoding<Source, Word> encoding_;
  int64_t skipped_rows_;
  const Word* w_;
  int64_t panel_stride_;
  int64_t block_rows_;
  char* extra_ = nullptr;
  const void* x_ = nullptr;
  int64_t strides_[4] = {};
  bool by_block_ = false;
  int64_t taps_ = 0;
  int64_t depth_ = 0;
  const int64_t* tap_offsets_ = nullptr;
};

template <class Parameters>
bool has_no_output(const Parameters& p) {
  return p.shape.batch == 0 || p.height.output == 0 || p.width.output == 0 || p.shape.filters == 0;
}

Encoding<float, float> float_encoding(const ConvShape& shape);
Encoding<float, float> bfloat16_encoding(const ConvShape& shape);

}  // namespace onnxc::cpu
