#pragma once

#include <algorithm>
#include <array>

#include "backend/slab.hpp"
#include "cpu/blocks.hpp"
#include "cpu/transpose.hpp"
#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {

/// One line of a block, turned from rows into slices so that it lies as it does in a slab.
class Strip {
 public:
  explicit Strip(int lanes) : lanes_(lanes) {}

  float* of_slice(int slice) { return &values_[slice * Index{kBlockSide}]; }

  /// Reads kBlockSide rows.
  void load(const float* rows) { transpose(rows, lanes_, values_.data(), kBlockSide, lanes_, kBlockSide); }

  void store(float* rows, int count) const {
    if (count == kBlockSide) return transpose(values_.data(), kBlockSide, rows, lanes_, kBlockSide, lanes_);
    alignas(64) Values whole;
    transpose(values_.data(), kBlockSide, whole.data(), lanes_, kBlockSide, lanes_);
    std::copy_n(whole.data(), count * lanes_, rows);
  }

 private:
  using Values = std::array<float, std::size_t{kBlockSide} * kMaxLanes>;

  alignas(64) Values values_{};
  int lanes_;
};

/// Gives a field's values along a strip as an array, even if it is uniform, so that loops over them vectorize.
class StripField {
 public:
  StripField(const Field& field, int slices) : field_(field), slices_(slices) { uniform_.fill(field.constant); }

  /// Also fetches a later slice's values, which lie too far off for the processor to foresee.
  const float* at(int slice, Index first_cell) const {
    constexpr int kAhead = 4;  // few, since slices often share their sets of the cache
    if (field_.values == nullptr) return uniform_.data();
    const float* values = field_.values + slice * field_.slice_stride + first_cell;
    if (field_.differs_by_slice() && slice + kAhead < slices_) {
      prefetch(values + kAhead * field_.slice_stride, kBlockSide);
      prefetch(values + kAhead * field_.slice_stride + kBlockSide - 1, 1);  // a strip may start inside a cache line
    }
    return values;
  }

 private:
  Field field_;
  int slices_;
  std::array<float, kBlockSide> uniform_;
};

}  // namespace tomobatch::cpu
