#pragma once

#include <cstddef>
#include <cstdint>

#include "onnxc/fail.h"
#include "onnxc/sequence.h"

// The sequence kernels of both targets. A sequence's lengths and shapes are always on the host, so
// the targets differ only in copy_rows(context, RowCopy), and in copier_for(context), whose copies
// may wait until its finish(). Generated code has checked each position.
namespace onnxc {

struct RowCopy {
  void* to;
  const void* from;
  int64_t row_bytes;
  int64_t rows = 1;
  int64_t to_pitch = 0;  // in bytes
  int64_t from_pitch = 0;
};

namespace sequence_kernels {

void require_rank(const Sequence::Element& element, int64_t rank, const char* where);

struct EmptyParameters {
  Sequence* sequence;
};

template <class T, class Context>
void empty_sequence(Context&, const EmptyParameters& p) {
  p.sequence->clear();
}

struct LengthParameters {
  const Sequence* sequence;
  int64_t* length;
};

template <class T, class Context>
void sequence_length(Context&, const LengthParameters& p) {
  *p.length = p.sequence->size();
}

template <class T>
struct InsertParameters {
  Sequence* sequence;
  const T* element;
  Extents shape;
  int64_t position = -1;  // the end
};

template <class T, class Context>
void insert_element(Context& context, const InsertParameters<T>& p) {
  Sequence& sequence = *p.sequence;
  const int64_t position = p.position < 0 ? sequence.size() : p.position;
  void* to =
      sequence.insert(position, sizeof(T), p.shape.begin(), static_cast<int>(p.shape.size()));
  copy_rows(context, RowCopy{to, p.element, sequence[position].bytes});
}

struct EraseParameters {
  Sequence* sequence;
  int64_t position;
};

template <class T, class Context>
void erase_element(Context&, const EraseParameters& p) {
  p.sequence->erase(p.position);
}

struct SizeParameters {
  const char* where;
  const Sequence* sequence;
  int64_t rank;
  int64_t axis;
  int64_t position = 0;
  int64_t* size;
};

template <class T, class Context>
void element_size(Context&, const SizeParameters& p) {
  require_rank((*p.sequence)[p.position], p.rank, p.where);
  *p.size = (*p.sequence)[p.position].shape[p.axis];
}

// Both are 0 for an empty sequence. The first fails the run unless the elements agree.
int64_t find_common_size(const SizeParameters& p);
int64_t find_total_size(const SizeParameters& p);

template <class T, class Context>
void common_size(Context&, const SizeParameters& p) {
  *p.size = find_common_size(p);
}

template <class T, class Context>
void total_size(Context&, const SizeParameters& p) {
  *p.size = find_total_size(p);
}

template <class T>
struct ElementParameters {
  const char* where;
  const Sequence* sequence;
  int64_t rank;
  int64_t position;
  T* output;
};

template <class T, class Context>
void copy_element(Context& context, const ElementParameters<T>& p) {
  const Sequence::Element& element = (*p.sequence)[p.position];
  require_rank(element, p.rank, p.where);
  copy_rows(context, RowCopy{p.output, element.data, element.bytes});
}

template <class T>
struct JoinParameters {
  const char* where;
  const Sequence* sequence;
  int64_t rank;
  int64_t rows;   // the product of the sizes before the joined axis
  int64_t count;  // of the output's elements
  T* output;
};

// Lays the elements side by side, each as `rows` rows of an output whose own are `pitch` apart.
template <class Context>
void join_rows(Context& context, const Sequence::Element* next, const Sequence::Element* end,
               void* output, int64_t rows, int64_t pitch) {
  auto copier = copier_for(context);
  for (char* to = static_cast<char*>(output); next != end;) {
    const char* from = next->as<char>();
    int64_t row_bytes = next->bytes / rows;
    // Neighbours in memory go in one copy.
    for (++next; rows == 1 && next != end && next->data == from + row_bytes; ++next) {
      row_bytes += next->bytes;
    }
    copier.add(RowCopy{to, from, row_bytes, rows, pitch, row_bytes});
    to += row_bytes;
  }
  copier.finish();
}

template <class T, class Context>
void join_elements(Context& context, const JoinParameters<T>& p) {
  for (const Sequence::Element& element : *p.sequence) require_rank(element, p.rank, p.where);
  if (p.count == 0) return;
  const int64_t pitch = p.count / p.rows * static_cast<int64_t>(sizeof(T));
  join_rows(context, p.sequence->begin(), p.sequence->end(), p.output, p.rows, pitch);
}

template <class T>
struct ReserveParameters {
  T* output;
};

// For a tensor whose elements are written later, and read only once they are.
template <class T, class Context>
void reserve_tensor(Context&, const ReserveParameters<T>&) {}

template <class T>
struct UnstackParameters {
  const T* stacked;
  int64_t length;
  Extents shape;       // of an element
  Sequence* sequence;  // which may have elements already
};

template <class T, class Context>
void unstack(Context& context, const UnstackParameters<T>& p) {
  if (p.length == 0) return;
  void* to = p.sequence->append_many(p.length, sizeof(T), p.shape.begin(),
                                     static_cast<int>(p.shape.size()));
  auto copier = copier_for(context);
  copier.add(RowCopy{to, p.stacked, p.length * p.sequence->end()[-1].bytes});
  copier.finish();
}

template <class T>
struct SplitParameters {
  const char* where;
  const T* input;
  Extents shape;
  int64_t axis;
  int64_t length;
  int64_t chunk;
  const int64_t* sizes = nullptr;  // on the host; without them, parts of `chunk` and what is left
  Sequence* sequence;
};

inline constexpr int kMaxSplitRank = 32;

void require_split_sizes(const int64_t* sizes, int64_t count, int64_t extent, const char* where);

template <class T, class Context>
void split(Context& context, const SplitParameters<T>& p) {
  const int rank = static_cast<int>(p.shape.size());
  int64_t shape[kMaxSplitRank];
  int64_t rows = 1;
  int64_t step_bytes = sizeof(T);
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = p.shape.begin()[axis];
    if (axis != p.axis) (axis < p.axis ? rows : step_bytes) *= shape[axis];
  }
  const int64_t extent = p.shape.begin()[p.axis];
  if (p.chunk == 0) require_split_sizes(p.sizes, p.length, extent, p.where);
  auto copier = copier_for(context);
  for (int64_t part = 0, start = 0; part < p.length; ++part, start += shape[p.axis]) {
    const int64_t left = extent - start;
    shape[p.axis] = p.chunk == 0 ? p.sizes[part] : p.chunk < left ? p.chunk : left;
    const int64_t row_bytes = shape[p.axis] * step_bytes;
    copier.add(RowCopy{p.sequence->append(sizeof(T), shape, rank),
                       reinterpret_cast<const char*>(p.input) + start * step_bytes, row_bytes, rows,
                       row_bytes, extent * step_bytes});
  }
  copier.finish();
}

}  // namespace sequence_kernels
}  // namespace onnxc
