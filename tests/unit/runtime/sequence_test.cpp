#include "onnxc/sequence.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace onnxc {
namespace {

size_t allocated_bytes = 0;

const MemorySpace kCountedMemory = {[](size_t bytes) {
                                      allocated_bytes += bytes;
                                      return kHostMemory.allocate(bytes);
                                    },
                                    [](void* data) { kHostMemory.release(data); }, false};

class SequenceTest : public testing::Test {
 protected:
  SequenceTest() { allocated_bytes = 0; }

  static void append(Sequence& sequence, int value, int64_t size = 1) {
    std::fill_n(sequence.append<int>({size}), size, value);
  }
  static std::vector<int> firsts(const Sequence& sequence) {
    std::vector<int> values;
    for (const Sequence::Element& element : sequence) values.push_back(*element.as<int>());
    return values;
  }

  SequencePool pool_{kCountedMemory};
  Sequence a_{pool_};
  Sequence b_{pool_};
};

TEST_F(SequenceTest, InsertsAndErasesAnywhere) {
  append(a_, 1);
  append(a_, 3, 5);
  *static_cast<int*>(a_.insert(1, sizeof(int), nullptr, 0)) = 2;
  *static_cast<int*>(a_.insert(0, sizeof(int), nullptr, 0)) = 0;
  EXPECT_EQ(firsts(a_), (std::vector{0, 1, 2, 3}));
  a_.erase(1);
  EXPECT_EQ(firsts(a_), (std::vector{0, 2, 3}));
  EXPECT_EQ(a_[1].rank, 0);
  EXPECT_EQ(a_[2].shape[0], 5);
  EXPECT_EQ(a_[2].bytes, 20);
}

TEST_F(SequenceTest, ChangesAtBothEndsMatchAVector) {
  std::mt19937 random(1);
  std::vector<int> expected;
  for (int i = 0; i < 4000; ++i) {
    const bool grows = expected.empty() || random() % 10 < (i / 200 % 2 == 0 ? 8U : 2U);
    const size_t last = expected.size() - (grows ? 0 : 1);
    const size_t choices[] = {0, last, random() % (last + 1)};
    const auto position = static_cast<int64_t>(choices[random() % 3]);
    if (grows) {
      *static_cast<int*>(a_.insert(position, sizeof(int), nullptr, 0)) = i;
      expected.insert(expected.begin() + position, i);
    } else {
      a_.erase(position);
      expected.erase(expected.begin() + position);
    }
    b_.take(a_);
    a_.take(b_);
    ASSERT_EQ(firsts(a_), expected) << "change " << i;
  }
}

TEST_F(SequenceTest, ChangesAtTheFrontMoveFewElements) {
  int64_t moved = 0;
  const auto count_moves = [&](const auto& change) {
    const Sequence::Element* const end = a_.end();
    change();
    if (a_.end() != end) moved += a_.size();
  };
  for (int i = 0; i < 1000; ++i) count_moves([&] { a_.insert(0, sizeof(int), nullptr, 0); });
  for (int i = 0; i < 1000; ++i) count_moves([&] { a_.erase(0); });
  EXPECT_LE(moved, 5000);
}

TEST_F(SequenceTest, CopiesShareTensorsButChangeApart) {
  append(a_, 1);
  b_ = a_;
  EXPECT_EQ(a_[0].data, b_[0].data);
  append(a_, 2);
  append(b_, 3);
  EXPECT_EQ(firsts(a_), (std::vector{1, 2}));
  a_.clear();
  append(a_, 9);
  EXPECT_EQ(firsts(b_), (std::vector{1, 3}));
}

TEST_F(SequenceTest, TakeEmptiesItsSource) {
  append(a_, 1);
  append(b_, 2);
  a_.take(b_);
  EXPECT_EQ(firsts(a_), std::vector{2});
  EXPECT_EQ(b_.size(), 0);
}

TEST_F(SequenceTest, ReservedAppendsAreNeighbours) {
  a_.reserve(1000 * 400);
  for (int i = 0; i < 1000; ++i) append(a_, i, 100);
  EXPECT_EQ(a_[999].as<int>(), a_[0].as<int>() + 999 * 100);
}

TEST_F(SequenceTest, AQueueKeepsItsMemoryFlat) {
  for (int i = 0; i < 100000; ++i) {
    append(a_, i, 64);
    if (a_.size() > 4) a_.erase(0);
  }
  EXPECT_EQ(firsts(a_), (std::vector{99996, 99997, 99998, 99999}));
  EXPECT_LE(allocated_bytes, 16384u);
}

TEST_F(SequenceTest, AppendingToCopiesTakesLinearMemory) {
  for (int i = 0; i < 1000; ++i) {
    b_ = a_;
    append(b_, i, 64);
    a_.take(b_);
  }
  EXPECT_LE(allocated_bytes, 4u * 1000 * 256);
}

}  // namespace
}  // namespace onnxc
