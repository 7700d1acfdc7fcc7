#pragma once

#include <array>

// The inner loop of both projections. Operands have the slices innermost: one *row* holds a voxel's or a ray's value
// in all slices of a batch. A pair of weights is made once and applied to whole rows by vector instructions.
namespace tomobatch::cpu {

constexpr int kMaxLanes = 64;  // slices in a row
constexpr int kDepth = 16;     // taps that are added while a sum stays in registers

/// What one ray takes from kDepth lines of the grid, or one voxel from kDepth views: two rows of each.
struct Taps {
  std::array<int, kDepth> row;
  std::array<float, kDepth> first_weight;
  std::array<float, kDepth> second_weight;
  int to_second;  // rows from the first of a pair to the second
};

/// Adds each of `count` sets of taps to its own row of `sums`. `lanes` is 8, 16, 32 or 64.
void gather(float* sums, const float* operand, const Taps* taps, int count, int lanes);

}  // namespace tomobatch::cpu
