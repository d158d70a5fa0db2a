#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "onnxc/definition.h"
#include "onnxc/model.h"

namespace onnxc {
namespace {

using Floats = std::vector<float>;

template <const Definition& kDefinition>
class ModelOf : public ModelBase {
 public:
  explicit ModelOf(const ModelOptions& options = {}) : ModelBase(create, options) {}
  using ModelBase::run_operands;

 private:
  static int create(const onnxc_options* options, onnxc_model** model) {
    return abi::create(kDefinition, options, model);
  }
};

constexpr onnxc_signature signature_of(const auto& inputs, const auto& outputs) {
  return {ONNXC_ABI_VERSION,  ONNXC_TARGET_CPU, "test", std::size(inputs), inputs,
          std::size(outputs), outputs};
}

// y[i] = x[n - 1 - i] + bias[i], or what `interference` makes of the run.
void (*interference)(Context&) = nullptr;

void reverse_and_add(Context& host) {
  const int64_t n = host.input_dim(0, 0);
  const float* x = host.input<float>(0);
  const float* bias = host.input<float>(1);
  float* y = host.output<float>(0, {n});
  for (int64_t i = 0; i < n; ++i) y[i] = x[n - 1 - i] + (host.has_input(1) ? bias[i] : 0);
  if (interference != nullptr) interference(host);
}

const onnxc_dim kOpenDim[] = {{-1, 0, "n"}};
const onnxc_port kVectorInputs[] = {{"x", ONNXC_FLOAT32, 0, 1, kOpenDim},
                                    {"bias", ONNXC_FLOAT32, ONNXC_PORT_OPTIONAL, 1, kOpenDim}};
const onnxc_port kVectorOutputs[] = {{"y", ONNXC_FLOAT32, 0, 1, kOpenDim}};
const Definition kVectors = {.signature = signature_of(kVectorInputs, kVectorOutputs),
                             .buffer_count = 1,
                             .execute = reverse_and_add};

class SessionTest : public testing::Test {
 protected:
  ~SessionTest() override { interference = nullptr; }

  Status run(const TensorView<float>& x, const TensorView<float>& bias = {}) {
    return model_.run_operands({&x, &bias}, {&y_});
  }
  std::string error(const TensorView<float>& x, const TensorView<float>& bias = {}) {
    return run(x, bias).message();
  }
  Floats result() const { return Floats(y_.begin(), y_.end()); }

  const Floats data_ = {1, 2, 3};
  const TensorView<float> x_{data_, {3}};
  ModelOf<kVectors> model_;
  Tensor<float> y_;
};

TEST_F(SessionTest, NamesTheInputThatDoesNotFit) {
  EXPECT_EQ(error({}), "input 'x' is missing, expected a tensor");
  EXPECT_EQ(error({data_, {1, 3}}), "input 'x' has shape [1, 3], expected [n]");
  EXPECT_EQ(error({data_, {-3}}), "input 'x' has shape [-3], which has a negative size");
  EXPECT_EQ(error({data_, {INT64_MAX}}),
            "input 'x' has shape [9223372036854775807], which is too large");
  EXPECT_EQ(error({nullptr, {3}}), "input 'x' has 3 elements but no data");
  EXPECT_EQ(error({data_, {4}}), "input 'x' has 3 elements, expected 4 for its shape [4]");
  EXPECT_EQ(error(on_device(data_.data(), {3})), "input 'x' is not in host memory, as it must be");
  EXPECT_EQ(error(x_, {data_, {2}}),
            "input 'bias' has size 2 on axis 0 (n), expected 3 as on axis 0 of input 'x'");
  EXPECT_TRUE(run({nullptr, {0}}).ok());
  ASSERT_TRUE(run(x_, x_).ok());
  EXPECT_EQ(result(), (Floats{4, 4, 4}));
}

TEST_F(SessionTest, ChecksARepeatedShapeToo) {
  const Floats too_few = {1, 2};
  const auto* misaligned =
      reinterpret_cast<const float*>(reinterpret_cast<const char*>(data_.data()) + 1);
  for (const TensorView<float>& bad :
       {TensorView<float>(too_few, {3}), {nullptr, {3}}, {misaligned, {3}}, {data_, {2}}}) {
    ASSERT_TRUE(run(x_, x_).ok());
    EXPECT_EQ(run(bad, x_).code(), ONNXC_INVALID_ARGUMENT);
    EXPECT_EQ(run(bad, x_).code(), ONNXC_INVALID_ARGUMENT);
  }
}

TEST_F(SessionTest, TheCAbiChecksTypesAndCounts) {
  onnxc_value inputs[2] = {x_.c_value()};
  onnxc_value output;
  inputs[0].type = ONNXC_INT32;
  EXPECT_EQ(abi::run(model_.c_model(), inputs, 2, &output, 1), ONNXC_INVALID_ARGUMENT);
  EXPECT_STREQ(abi::error(model_.c_model()), "input 'x' has type int32, expected float32");
  inputs[0].type = ONNXC_FLOAT32;
  EXPECT_EQ(abi::run(model_.c_model(), inputs, 1, &output, 1), ONNXC_INVALID_ARGUMENT);
  EXPECT_STREQ(abi::error(model_.c_model()), "the call has 1 inputs, expected 2");
  ASSERT_EQ(abi::run(model_.c_model(), inputs, 2, &output, 1), ONNXC_OK);
  EXPECT_STREQ(abi::error(model_.c_model()), "");
  EXPECT_EQ(TensorView<float>(output)[0], 3);
}

TEST_F(SessionTest, AnOutputCanBeTheNextInputAndSurvivesAFailure) {
  ASSERT_TRUE(run(x_).ok());
  ASSERT_TRUE(run(y_).ok());
  EXPECT_EQ(result(), data_);
  interference = [](Context&) { fail("{} of {}", {1, 2}); };
  EXPECT_EQ(error(y_), "1 of 2");
  EXPECT_EQ(result(), data_);
  interference = nullptr;
  ASSERT_TRUE(run(y_).ok());
  EXPECT_EQ(result(), (Floats{3, 2, 1}));
}

TEST_F(SessionTest, SizesBeyondMemoryAreAStatus) {
  interference = [](Context& host) { host.buffer<float>(0, {int64_t{1} << 32, int64_t{1} << 32}); };
  EXPECT_EQ(run(x_).code(), ONNXC_OUT_OF_MEMORY);
  EXPECT_FALSE(y_.has_value());
}

TEST_F(SessionTest, AnotherThreadCanCancel) {
  static std::atomic<bool> running = false;
  interference = [](Context& host) {
    running = true;
    running.notify_one();
    for (;; std::this_thread::yield()) host.stop_if_cancelled();
  };
  const std::jthread canceller([&] {
    running.wait(false);
    model_.cancel();
  });
  EXPECT_EQ(run(x_).code(), ONNXC_CANCELLED);
  interference = [](Context& host) { host.stop_if_cancelled(); };
  EXPECT_TRUE(run(x_).ok());
}

TEST_F(SessionTest, ABadOptionFailsEveryRun) {
  model_ = ModelOf<kVectors>({.threads = -1});
  EXPECT_EQ(model_.status().code(), ONNXC_INVALID_ARGUMENT);
  EXPECT_EQ(error(x_), "the option 'threads' is -1, expected 1 to 1024");
}

void cover_ranges(Context& host) {
  for (const int64_t count : {0, 1, 5, 6, 7, 1000}) {
    std::vector<int> visits(count);
    host.parallel_for(count, 3, [&](int64_t begin, int64_t end) {
      EXPECT_GE(end - begin, std::min<int64_t>(count, 3));
      EXPECT_LT(Context::thread_index(), host.threads());
      host.parallel_for(end - begin, 1, [&](int64_t first, int64_t last) {
        for (int64_t i = first; i < last; ++i) ++visits[begin + i];
      });
    });
    EXPECT_EQ(visits, std::vector(count, 1));
  }
}

TEST_F(SessionTest, ThreadsCoverEachItemOnceAndPassFailuresOn) {
  model_ = ModelOf<kVectors>({.threads = 3});
  for (int round = 0; round < 50; ++round) {
    interference = [](Context& host) {
      host.parallel_for(100, 1, [](int64_t, int64_t end) { checked_index(end, 100, "node"); });
    };
    EXPECT_EQ(error(x_), "node: index 100 is out of range for a size of 100, expected [-100, 100)");
    interference = cover_ranges;
    EXPECT_TRUE(run(x_).ok());
  }
}

TEST_F(SessionTest, UsesTheCallersThreadPool) {
  int jobs = 0;
  const auto on_new_threads = [](void* pool, int count, void (*task)(void*, int), void* argument) {
    ++*static_cast<int*>(pool);
    std::vector<std::jthread> threads;
    for (int i = 0; i < count; ++i) threads.emplace_back(task, argument, i);
  };
  model_ = ModelOf<kVectors>({.threads = 4, .thread_pool = {on_new_threads, &jobs}});
  interference = cover_ranges;
  EXPECT_TRUE(run(x_).ok());
  EXPECT_EQ(jobs, 4);  // for 6, 7 and 1000 items, and nested in the 5 that ran inline
}

void reverse_sequence(Context& host) {
  const Sequence& input = *host.input_sequence(0);
  Sequence& output = *host.output_sequence(0);
  for (int64_t i = input.size(); i-- > 0;) output.append_shared(input[i]);
}

const onnxc_port kWordPorts[] = {{"words", ONNXC_STRING, ONNXC_PORT_SEQUENCE, -1}};
const Definition kWords = {.signature = signature_of(kWordPorts, kWordPorts),
                           .execute = reverse_sequence};

TEST(Session, SequencesOfStringsOwnTheirBytesAndOutliveTheModel) {
  TensorSequence<String> output;
  {
    ModelOf<kWords> model;
    std::string text = "onetwo";
    const String pair[] = {{&text[0], 3}, {&text[3], 3}};
    const std::vector<TensorView<String>> tensors = {{pair, {1, 2}}, pair[1]};
    const SequenceView<String> first = tensors;
    ASSERT_TRUE(model.run_operands({&first}, {&output}).ok());
    text.assign("xxxxxx");
    const SequenceView<String> second = output;
    ASSERT_TRUE(model.run_operands({&second}, {&output}).ok());
  }
  ASSERT_EQ(output.size(), 2u);
  EXPECT_TRUE(output[0].shape() == Dims({1, 2}));
  EXPECT_STREQ(output[0][0].data, "one");
  EXPECT_EQ(output[1].rank(), 0);
  EXPECT_STREQ(output[1][0].data, "two");
}

}  // namespace
}  // namespace onnxc
