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

using Product = TiledProduct<FloatMath>;

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

void multiply_block(const Block<float>& block) { ONNXC_DISPATCH(Product::run)(block); }

}  // namespace onnxc::cpu
#endif
