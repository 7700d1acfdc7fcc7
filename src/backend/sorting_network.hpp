#pragma once

#include <cmath>

#include "core/portable.hpp"

// Batcher's odd-even merge sort, for a few numbers in registers. It has no branches, and the compiler drops the steps
// whose results go unused.
namespace tomobatch {
namespace network {

/// Orders every other pair of those that lie `kStep` apart, from `kFirst` up to `kEnd`.
template <int kFirst, int kEnd, int kStep>
TOMOBATCH_PORTABLE void order_pairs(float* values) {
  if constexpr (kFirst + kStep < kEnd) {
    const float one = values[kFirst];
    const float other = values[kFirst + kStep];
#ifdef __CUDA_ARCH__
    values[kFirst] = fminf(one, other), values[kFirst + kStep] = fmaxf(one, other);
#else
    values[kFirst] = at_most(one, other), values[kFirst + kStep] = at_least(one, other);
#endif
    order_pairs<kFirst + 2 * kStep, kEnd, kStep>(values);
  }
}

template <int kFirst, int kEnd, int kStep>
TOMOBATCH_PORTABLE void merge_halves(float* values) {
  if constexpr (kFirst + 2 * kStep < kEnd) {
    merge_halves<kFirst, kEnd, 2 * kStep>(values);
    merge_halves<kFirst + kStep, kEnd, 2 * kStep>(values);
    order_pairs<kFirst + kStep, kEnd, kStep>(values);
  } else {
    order_pairs<kFirst, kEnd, kStep>(values);
  }
}

}  // namespace network

/// `kCount` is a power of two. No value may be NaN.
template <int kFirst, int kCount>
TOMOBATCH_PORTABLE void sort_by_network(float* values) {
  if constexpr (kCount > 1) {
    sort_by_network<kFirst, kCount / 2>(values);
    sort_by_network<kFirst + kCount / 2, kCount / 2>(values);
    network::merge_halves<kFirst, kFirst + kCount, 1>(values);
  }
}

}  // namespace tomobatch
