#pragma once

#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <type_traits>

#include "backend/voxel_ops.hpp"
#include "core/thread_pool.hpp"
#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {

/// Decodes `count` values that are `stride` apart, and returns how many of them overflow.
template <class T>
Index decode_run(const ops::Decode<T>& op, const T* first, Index stride, int count, float* values) {
  if (std::is_same_v<T, double> || op.swap_bytes || op.slope != 1 || op.intercept != 0) {
    const ops::Decode<T> along{first, {stride, 0, 0}, op.swap_bytes, op.slope, op.intercept};
    Index flagged = 0;
    for (int i = 0; i < count; ++i) flagged += along.flags({.column = i}, 0) ? 1 : 0;
#pragma GCC ivdep
    for (int i = 0; i < count; ++i) values[i] = along({.column = i}, 0);
    return flagged;
  }
  const auto convert = [&](auto step) {
#pragma GCC ivdep
    for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(first[i * step]);
  };
  // Only a constant step vectorizes.
  if (stride == 1) {
    convert(std::integral_constant<Index, 1>());
  } else if (stride == -1) {
    convert(std::integral_constant<Index, -1>());
  } else {
    convert(stride);
  }
  return 0;
}

/// Whether the voxels of a line lie on different pages of the source, whose neighbours go to other lines or slices.
template <class T>
bool lies_across(const ops::Decode<T>& op, Extent extent) {
  constexpr std::size_t kPageBytes = 4096;
  const auto [column, line, slice] = op.strides;
  return std::abs(column) * sizeof(T) >= kPageBytes &&
         ((std::abs(line) == 1 && extent.lines > 1) || (std::abs(slice) == 1 && extent.slices > 1));
}

/// Does what the operation does for such a source. It goes by tiles, so that each cache line is fetched once.
template <class T>
Index decode_across(SlabView slab, const ops::Decode<T>& op, ThreadPool& threads) {
  constexpr Index kSide = 64;
  constexpr Index kAhead = 12;
  struct Axis {
    Index count;
    Index source_stride;
    Index stride;
  };
  const Extent extent = slab.extent;
  Axis fast{extent.lines, op.strides.line, extent.columns};
  Axis slow{extent.slices, op.strides.slice, extent.cells()};
  if (std::abs(fast.source_stride) != 1 || fast.count == 1) std::swap(fast, slow);
  const bool is_backwards = fast.source_stride < 0;
  std::atomic<Index> flagged = 0;
  const auto decode_plane = [&](Index plane) {
    std::array<std::array<float, kSide + 1>, kSide> tile;  // odd, to use all the cache's sets
    Index own_flagged = 0;
    for (const Range run : cut({0, fast.count}, kSide)) {
      const auto count = static_cast<int>(run.count);
      const T* lowest = op.source + plane * slow.source_stride + (is_backwards ? 1 - run.end() : run.first);
      for (const Range columns : cut({0, extent.columns}, kSide)) {
        for (Index column = 0; column < columns.count; ++column) {
          // The hardware does not foresee a step across pages.
          const T* ahead = lowest + std::min(columns.first + column + kAhead, extent.columns - 1) * op.strides.column;
          for (int i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(ahead + i);
          __builtin_prefetch(ahead + count - 1);
          const T* first = lowest + (columns.first + column) * op.strides.column;
          own_flagged += decode_run(op, first, 1, count, tile[column].data());
        }
        for (int i = 0; i < count; ++i) {
          const Index place = is_backwards ? run.end() - 1 - i : run.first + i;
          float* values = slab.values + plane * slow.stride + place * fast.stride + columns.first;
          for (Index column = 0; column < columns.count; ++column) values[column] = tile[column][i];
        }
      }
    }
    flagged += own_flagged;
  };
  threads.for_each(slow.count, [&](Index plane) { vectorized([&](auto /*bytes*/) { decode_plane(plane); }); });
  return flagged;
}

/// Nothing unless the operation is such a decoding.
template <class Op>
std::optional<Index> apply_across(SlabView /*slab*/, const Op& /*op*/, ThreadPool& /*threads*/) {
  return std::nullopt;
}

template <class T>
std::optional<Index> apply_across(SlabView slab, const ops::Decode<T>& op, ThreadPool& threads) {
  return lies_across(op, slab.extent) ? std::optional(decode_across(slab, op, threads)) : std::nullopt;
}

}  // namespace tomobatch::cpu
