#pragma once

#include <cstdint>

#include "onnxc/context.h"
#include "onnxc/sequence_kernels.h"

// The kernels with which SequenceMap takes like-shaped elements together.
namespace onnxc::sequence_kernels {

// For each element of `key`, its position once those of one shape have been brought together. Each
// group keeps its order. The result lies in the host's workspace, with as much room again after it.
int64_t* find_grouped_positions(Context& host, const Sequence& key);

struct GroupParameters {
  const Sequence* key;
  const Sequence* from;  // as long as `key`
  Sequence* sequence;
};

template <class T, class Context>
void group_elements(Context& context, const GroupParameters& p) {
  const int64_t length = p.key->size();
  int64_t* positions = find_grouped_positions(host_of(context), *p.key);
  int64_t* sources = positions + length;
  for (int64_t k = 0; k < length; ++k) sources[positions[k]] = k;
  for (int64_t k = 0; k < length; ++k) p.sequence->append_shared((*p.from)[sources[k]]);
}

// Undoes that. Elements that change places are copied, as neighbours in memory are cheaper to use.
template <class T, class Context>
void ungroup_elements(Context& context, const GroupParameters& p) {
  const int64_t length = p.key->size();
  const int64_t* positions = find_grouped_positions(host_of(context), *p.key);
  int64_t k = 0;
  for (; k < length && positions[k] == k; ++k) p.sequence->append_shared((*p.from)[k]);
  auto copier = copier_for(context);
  for (; k < length; ++k) {
    const Sequence::Element& element = (*p.from)[positions[k]];
    void* to = p.sequence->append(sizeof(T), element.shape, element.rank);
    copier.add(RowCopy{to, element.data, element.bytes});
  }
  copier.finish();
}

struct AlikeParameters {
  const Sequence* sequence;
  int64_t start;
  int64_t most;
  int64_t most_bytes;  // unless one element has more
  int64_t* count;
};

int64_t find_alike_count(const AlikeParameters& p);

// How many elements in a row, from `start` on, have one shape.
template <class T, class Context>
void count_alike(Context&, const AlikeParameters& p) {
  *p.count = find_alike_count(p);
}

template <class T>
struct RangeParameters {
  const char* where;
  const Sequence* sequence;
  int64_t rank;
  int64_t start;
  int64_t count;
  T* output;
};

template <class T, class Context>
void stack_range(Context& context, const RangeParameters<T>& p) {
  const Sequence::Element* first = p.sequence->begin() + p.start;
  for (int64_t k = 0; k < p.count; ++k) require_rank(first[k], p.rank, p.where);
  join_rows(context, first, first + p.count, p.output, 1, 0);
}

struct ExtendParameters {
  const Sequence* from;
  Sequence* sequence;
};

template <class T, class Context>
void extend_sequence(Context&, const ExtendParameters& p) {
  for (const Sequence::Element& element : *p.from) p.sequence->append_shared(element);
}

}  // namespace onnxc::sequence_kernels
