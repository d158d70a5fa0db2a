#include "cpu/block.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/tiles.h"

#ifdef ONNXC_ISA_IS_AVX512
#include "cpu/narrow_tiles.h"
#endif

void multiply(const Block<float>& block) {
#ifdef ONNXC_ISA_IS_AVX512
  if (multiply_narrow(block)) return;
#endif
  TiledProduct<FloatMath>::run(block);
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

void multiply_block(const Block<float>& block) { ONNXC_DISPATCH(multiply)(block); }

}  // namespace onnxc::cpu
#endif
