// The one file that is compiled with fused multiply-adds; elsewhere they would let rounding vary with inlining.
#include "cpu/gather.hpp"

#include <algorithm>

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

template <int kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes), gnu::may_alias]] = float;
};

template <int kLanes, int kWidestBytes>
void gather_rows(float* sums, const float* operand, const Taps* taps, int count) {
  using Vector = typename VectorOf<std::min(kWidestBytes, 4 * kLanes)>::Type;
  constexpr Index kVectors = kLanes * sizeof(float) / sizeof(Vector);
  const auto* rows = reinterpret_cast<const Vector*>(operand);
  auto* stored = reinterpret_cast<Vector*>(sums);
  for (const Taps* own = taps; own != taps + count; ++own, stored += kVectors) {
    Vector sum[kVectors];
#pragma GCC unroll 16
    for (Index v = 0; v < kVectors; ++v) sum[v] = stored[v];
    const Vector* second_rows = rows + own->to_second * kVectors;
#pragma GCC unroll 4
    for (int tap = 0; tap < kDepth; ++tap) {
      const Vector* first = rows + own->row[tap] * kVectors;
      const Vector* second = second_rows + own->row[tap] * kVectors;
#pragma GCC unroll 16
      for (Index v = 0; v < kVectors; ++v) sum[v] += own->first_weight[tap] * first[v];
#pragma GCC unroll 16
      for (Index v = 0; v < kVectors; ++v) sum[v] += own->second_weight[tap] * second[v];
    }
#pragma GCC unroll 16
    for (Index v = 0; v < kVectors; ++v) stored[v] = sum[v];
  }
}

}  // namespace

void gather(float* sums, const float* operand, const Taps* taps, int count, int lanes) {
  vectorized([=](auto bytes) {
    if (lanes == 8) return gather_rows<8, bytes.value>(sums, operand, taps, count);
    if (lanes == 16) return gather_rows<16, bytes.value>(sums, operand, taps, count);
    if (lanes == 32) return gather_rows<32, bytes.value>(sums, operand, taps, count);
    return gather_rows<kMaxLanes, bytes.value>(sums, operand, taps, count);
  });
}

}  // namespace tomobatch::cpu
