// The recurrent products of one batch entry. Include it inside a section of each_isa.h.
//
// They are bound by the cache that holds the weights, so each weight that is loaded serves two
// steps. Steps visit the panels of units in alternating order. When a step comes to a panel, the
// new state of those before it is known, and their weights also give their share of the next step's
// sums. That step comes from the other side, and needs only the other half of the matrix.

template <int kGates>
class Sweep {
 public:
  static constexpr int kColumns = kGates * kPanelUnits;

  // `weights` are one direction's. `shares` has room for kColumns of each panel.
  Sweep(const float* weights, int64_t panels, float* shares)
      : weights_(weights), panels_(panels), gate_stride_(panels * kBlock), shares_(shares) {}

  // Before the first step, which goes up.
  void start(const float* state) const {
    std::fill_n(shares_, panels_ * kColumns, 0.0F);
    for (int64_t panel = 0; panel < panels_; ++panel) {
      for (int first = 0; first < kVectors; first += kAtOnce) {
        Totals sums;
        for (int64_t block = panel + 1; block < panels_; ++block) {
          const float* weights = at(panel, block);
          add_block<false>(weights, weights + kBlock, first, state, state, block, sums, sums);
        }
        sums.store(shares_ + panel * kColumns, first);
      }
    }
  }

  // A panel's sums for the state `from`. The step goes by `way`, 1 or -1, and `to` has its result
  // for the panels that it has passed.
  HWY_INLINE void multiply(int64_t panel, int64_t way, const float* from, const float* to,
                           float* result) const {
    const int64_t start = way > 0 ? 0 : panels_ - 1;
    const int64_t following = std::clamp<int64_t>(panel + way, 0, panels_ - 1);
    // The panel's own block comes first, which gives the gates before it time to finish.
    const auto ahead = [&](int64_t block) {
      return block == panel ? at(following, following) : at(panel, block);
    };
    float* const share = shares_ + panel * kColumns;
    for (int first = 0; first < kVectors; first += kAtOnce) {
      Totals sums;
      Totals next;
      sums.load(share, first);
      add_block<false>(at(panel, panel), ahead(start), first, from, to, panel, sums, next);
      for (int64_t block = start; block != panel; block += way) {
        add_block<true>(at(panel, block), ahead(block + way), first, from, to, block, sums, next);
      }
      sums.store(result, first);
      next.store(share, first);
    }
  }

 private:
  static constexpr int kBlock = kPanelUnits * kPanelUnits;  // one gate's weights between two panels
  static constexpr int kPerGate = kPanelUnits / simd::kLanes;
  static constexpr int kVectors = kGates * kPerGate;
  static constexpr int kAtOnce = kVectors <= 6 ? kVectors : 4;
  static constexpr int kChains = kAtOnce <= 2 ? 4 / kAtOnce : 1;  // to cover an addition's latency
  static constexpr int kUnrolled = std::max(kPanelUnits / kPerGate / kPerGate, kChains);

  struct Totals {
    simd::Float chains[kChains * kAtOnce];

    HWY_INLINE Totals() {
      HWY_UNROLL(6)
      for (simd::Float& chain : chains) chain = simd::splat(0);
    }
    HWY_INLINE void load(const float* from, int first) {
      HWY_UNROLL(6)
      for (int v = 0; v < kAtOnce; ++v) chains[v] = simd::load(from + (first + v) * simd::kLanes);
    }
    HWY_INLINE void store(float* to, int first) {
      HWY_UNROLL(6)
      for (int i = kChains * kAtOnce - 1; i >= kAtOnce; --i) {
        chains[i % kAtOnce] = simd::add(chains[i % kAtOnce], chains[i]);
      }
      HWY_UNROLL(6)
      for (int v = 0; v < kAtOnce; ++v) simd::store(to + (first + v) * simd::kLanes, chains[v]);
    }
  };

  const float* at(int64_t panel, int64_t block) const {
    return weights_ + panel * kGates * gate_stride_ + block * kBlock;
  }

  // The runs of weights are too short for the hardware to prefetch, so this fetches `ahead`.
  template <bool kBothSteps>
  HWY_INLINE void add_block(const float* weights, const float* ahead, int first, const float* from,
                            const float* to, int64_t block, Totals& sums, Totals& next) const {
    constexpr int kLines = kAtOnce / kPerGate;
    const float* lines[kLines];
    const float* lines_ahead[kLines];
    HWY_UNROLL(4)
    for (int line = 0; line < kLines; ++line) {
      lines[line] = opaque(weights + (first / kPerGate + line) * gate_stride_);
      lines_ahead[line] = opaque(ahead + (first / kPerGate + line) * gate_stride_);
    }
    from = opaque(from + block * kPanelUnits);
    to = opaque(to + block * kPanelUnits);
    HWY_UNROLL(1)
    for (int done = 0; done < kPanelUnits; done += kUnrolled) {
      HWY_UNROLL(64)
      for (int i = 0; i < kUnrolled * kAtOnce; ++i) {
        const int k = done + i / kAtOnce;
        const int line = i % kAtOnce / kPerGate;
        const int offset = k * kPanelUnits + i % kPerGate * simd::kLanes;
        if (i % kPerGate == 0) __builtin_prefetch(lines_ahead[line] + offset);
        simd::Float weight = simd::load(lines[line] + offset);
#if HWY_ARCH_X86
        if (kBothSteps) asm volatile("" : "+v"(weight.raw));  // or GCC loads it for each use
#endif
        simd::Float& sum = sums.chains[i % (kChains * kAtOnce)];
        sum = simd::fma(simd::splat(from[k]), weight, sum);
        simd::Float& share = next.chains[i % (kChains * kAtOnce)];
        if (kBothSteps) share = simd::fma(simd::splat(to[k]), weight, share);
      }
    }
  }

  const float* weights_;
  int64_t panels_;
  int64_t gate_stride_;
  float* shares_;
};
