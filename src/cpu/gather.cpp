// The one file that is compiled with fused multiply-adds; elsewhere they would let rounding vary with inlining.
#include "cpu/gather.hpp"

#include <algorithm>

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

constexpr int kChains = 8;  // independent sums that keep two multiply-add units of four cycles' latency busy

/// Hides how an address was made. Else each load from it gets an index register, and so a second micro-op on Intel.
template <class T>
const T* in_one_register(const T* address) {
  asm("" : "+r"(address));
  return address;
}

/// Adds the taps of kCells cells to kVectors vectors of each one's row.
template <int kCells, int kVectors, Index kRowVectors, class Vector>
void add_taps(Vector* sums, const Vector* operand, const Taps* taps, Index to_second) {
  Vector sum[kCells][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kCells * kVectors; ++i)
    sum[i / kVectors][i % kVectors] = sums[i / kVectors * kRowVectors + i % kVectors];
#pragma GCC unroll 16
  for (int tap = 0; tap < kDepth; ++tap) {
#pragma GCC unroll 8
    for (int cell = 0; cell < kCells; ++cell) {
      const Vector* first = operand + taps[cell].row[tap] * kRowVectors;
      const Vector* second = in_one_register(first + to_second * kRowVectors);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sum[cell][v] += taps[cell].first_weight[tap] * first[v];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sum[cell][v] += taps[cell].second_weight[tap] * second[v];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCells * kVectors; ++i)
    sums[i / kVectors * kRowVectors + i % kVectors] = sum[i / kVectors][i % kVectors];
}

template <int kLanes, int kWidestBytes>
void gather_rows(float* sums, const float* operand, const Run& run) {
  using Vector = typename VectorOf<std::min(kWidestBytes, 4 * kLanes)>::Type;
  constexpr Index kRowVectors = kLanes * sizeof(float) / sizeof(Vector);
  constexpr int kVectors = std::min<int>(kRowVectors, kChains);
  constexpr int kCells = std::min(kChains / kVectors, kQuadCells);
  const Index to_second = run.to_second;
  const int rows_to_fetch = run.rows_to_fetch;
  for (int i = 0, count = run.count; i < count; i += kCells) {
    for (int row = 0; row < rows_to_fetch; ++row) {
      for (int cell = i; cell < i + kCells; ++cell)
        prefetch(operand + (run.first_to_fetch[cell] + row * to_second) * kLanes, kLanes);
    }
    for (int part = 0; part < kRowVectors; part += kVectors) {
      add_taps<kCells, kVectors, kRowVectors>(reinterpret_cast<Vector*>(sums) + run.cells[i] * kRowVectors + part,
                                              reinterpret_cast<const Vector*>(operand) + part, &run.taps[i], to_second);
    }
  }
}

}  // namespace

void gather(float* sums, const float* operand, int lanes, const Run& run) {
  vectorized([&](auto bytes) {
    if (lanes == 8) return gather_rows<8, bytes.value>(sums, operand, run);
    if (lanes == 16) return gather_rows<16, bytes.value>(sums, operand, run);
    if (lanes == 32) return gather_rows<32, bytes.value>(sums, operand, run);
    return gather_rows<kMaxLanes, bytes.value>(sums, operand, run);
  });
}

}  // namespace tomobatch::cpu
