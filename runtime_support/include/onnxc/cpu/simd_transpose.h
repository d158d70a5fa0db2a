// Part of onnxc/cpu/simd.h: transposing elements of four bytes.

// Four floats at p, p + stride, p + 2 * stride and so on, in the 128-bit blocks of a vector.
template <class Tag, int kBlock = hn::MaxLanes(Tag()) / 4 - 1>
HWY_INLINE hn::Vec<Tag> load_blocks(const float* p, int64_t stride) {
  const auto block = hn::LoadU(hn::Full128<float>(), p + kBlock * stride);
  if constexpr (kBlock == 0) {
    return hn::ResizeBitCast(Tag(), block);
  } else {
    return hn::InsertBlock<kBlock>(load_blocks<Tag, kBlock - 1>(p, stride), block);
  }
}

// transpose() of four rows, and as many columns as a vector has lanes.
template <class Tag = FloatTag>
HWY_INLINE void transpose_four(float* to, int64_t to_stride, const float* from,
                               int64_t from_stride) {
  const Tag tag;
  hn::Vec<Tag> in[4];
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) in[i] = load_blocks<Tag>(from + i * from_stride, 4 * from_stride);
  const hn::Vec<Tag> low[] = {hn::InterleaveLower(tag, in[0], in[2]),
                              hn::InterleaveLower(tag, in[1], in[3])};
  const hn::Vec<Tag> high[] = {hn::InterleaveUpper(tag, in[0], in[2]),
                               hn::InterleaveUpper(tag, in[1], in[3])};
  hn::StoreU(hn::InterleaveLower(tag, low[0], low[1]), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, low[0], low[1]), tag, to + to_stride);
  hn::StoreU(hn::InterleaveLower(tag, high[0], high[1]), tag, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(tag, high[0], high[1]), tag, to + 3 * to_stride);
}

// p[lane * kCount + k] = v[k][lane], for the first `count` lanes.
template <int kCount>
HWY_INLINE void store_interleaved(float* p, const Float (&v)[kCount], int64_t count = kLanes) {
  float whole[kCount * kLanes];
  float* to = count >= kLanes ? p : whole;
  if constexpr (kCount == 2) hn::StoreInterleaved2(v[0], v[1], FloatTag(), to);
  if constexpr (kCount == 3) hn::StoreInterleaved3(v[0], v[1], v[2], FloatTag(), to);
  if constexpr (kCount == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], FloatTag(), to);
  for (int64_t k = 0; count < kLanes && k < count * kCount; k += kLanes) {
    store(p + k, load(whole + k), count * kCount - k);
  }
}

// The last tile in each direction overlaps the one before it.
template <class Tag>
void transpose_tiles(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                     int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  // Every cache line that a block of rows touches is used up while it is in L1.
  constexpr int64_t kBlock = 32;
  for (int64_t top = 0; top < rows; top += kBlock) {
    for (int64_t left = 0; left < columns; left += kWidth) {
      const int64_t column = HWY_MIN(left, columns - kWidth);
      for (int64_t next = top; next < HWY_MIN(top + kBlock, rows); next += 4) {
        const int64_t row = HWY_MIN(next, rows - 4);
        transpose_four<Tag>(to + row * to_stride + column, to_stride,
                            from + column * from_stride + row, from_stride);
      }
    }
  }
}

// to[row * to_stride + column] = from[column * from_stride + row]
template <class T>
void transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  static_assert(sizeof(T) == sizeof(float));
  if (rows >= 4 && columns >= 4) {
    const auto tiles =
        columns >= kLanes ? transpose_tiles<FloatTag> : transpose_tiles<hn::Full128<float>>;
    return tiles(reinterpret_cast<float*>(to), to_stride, reinterpret_cast<const float*>(from),
                 from_stride, rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
}
