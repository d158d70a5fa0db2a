#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "onnxc/cpu/isa.h"

namespace onnxc::cpu {

// A fixture whose tests run once for each instruction set that this CPU has.
class EachIsaTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override { active_isa() = GetParam(); }
  void TearDown() override { active_isa() = permitted_isa(); }
};

inline std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const Isa isa : {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512}) {
    if (isa <= native_isa()) isas.push_back(isa);
  }
  return isas;
}

}  // namespace onnxc::cpu

#define ONNXC_TEST_EACH_ISA(Suite)                                                        \
  using Suite = ::onnxc::cpu::EachIsaTest;                                                \
  INSTANTIATE_TEST_SUITE_P(Isa, Suite, testing::ValuesIn(::onnxc::cpu::available_isas()), \
                           [](const auto& test) { return name_of(test.param); })
