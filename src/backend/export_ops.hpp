#pragma once

#include "backend/voxel_ops.hpp"

namespace tomobatch::ops {

/// Spreads a range of values over all those of an integer type: rounded and clamped, with NaN at the lowest.
struct Levels {
  double low;
  double width;
  double steps;
  unsigned sign_bit;  // of a signed type

  /// The bits to store.
  TOMOBATCH_PORTABLE unsigned of(float value) const {
    const double level = (value - low) / width * steps;
    return static_cast<unsigned>(static_cast<int>(std::rint(at_most(level > 0 ? level : 0, steps)))) ^ sign_bit;
  }
};

/// Stores the values as integers of this size.
template <class T>
struct Quantize {
  T* target;
  Strides strides;
  Levels levels;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    target[strides.offset(at)] = static_cast<T>(levels.of(value));
    return value;
  }
};

}  // namespace tomobatch::ops
