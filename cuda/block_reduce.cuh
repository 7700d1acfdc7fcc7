#pragma once

#include <cub/block/block_reduce.cuh>

namespace tomobatch::gpu {

constexpr int kThreads = 256;

/// Combines the values of a block of kThreads threads, always in the same order. Thread 0 gets the result.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Reduce(value, combine);
}

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, [](T a, T b) { return a + b; });
}

}  // namespace tomobatch::gpu
