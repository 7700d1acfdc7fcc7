#pragma once

#include "core/extent.hpp"

namespace tomobatch::cpu {

constexpr int kTransposedSide = 8;

/// Writes `from[line][column]` to `to[column][line]`. Both counts and both pitches are multiples of kTransposedSide,
/// and both arrays are aligned to as many floats.
void transpose(const float* from, Index from_pitch, float* to, Index to_pitch, int columns, int lines);

}  // namespace tomobatch::cpu
