#pragma once

#include "backend/projector.hpp"

// Projection of a single slice, in float32. With no other slices to share a weight, what counts is the number of
// instructions an update. So the operands have borders of zeros in place of bounds checks, and are read through the L1
// cache.
namespace tomobatch::gpu {

/// The volume as lines that rays cross: its rows, or its columns. Each has one zero before it and two behind.
struct LoneLines {
  static constexpr int kAtOnce = 8;

  int length;
  int count;
  float* values = nullptr;

  TOMOBATCH_PORTABLE int pitch() const { return length + 3; }
  Index cells() const { return Index{pitch()} * round_up(count, kAtOnce); }
};

/// The zeros on each side of a view's columns: more than a block of voxels meets if `has_two_taps`.
constexpr int kLoneBorder = 52;

/// All pointers are to device memory.
struct LoneLaunch {
  const View* views;
  const int* lines;  // of each view in a sinogram
  int view_count;
  int columns;
  float voxel_size;
  bool has_two_taps;  // parallel beam in which no voxel meets more than two columns, or has a weight above 1
  LoneLines rows;
  LoneLines grid_columns;
  float* residual;  // [view][column], times the ray's gain

  TOMOBATCH_PORTABLE int nx() const { return rows.length; }
  TOMOBATCH_PORTABLE int ny() const { return rows.count; }
  TOMOBATCH_PORTABLE float* view_start(int view) const {
    return residual + Index{view} * (columns + kLoneBorder) + kLoneBorder;
  }
};

inline Index lone_residual_cells(Index views, int columns) { return views * (columns + kLoneBorder) + kLoneBorder; }

constexpr int kLoneBlockColumns = 32;
constexpr int kLoneBlockViews = 16;
inline Index lone_forward_blocks(Index views, int columns) {
  return ceil_div<Index>(views, kLoneBlockViews) * ceil_div(columns, kLoneBlockColumns);
}

void lone_load_volume(const LoneLaunch& launch, Field volume, Field mask);
void lone_load_rays(const LoneLaunch& launch, Field rays, Field measured);
/// Leaves each block's sum of squared residuals in `squares`.
void lone_forward(const LoneLaunch& launch, const RayStep& step, double* squares);
void lone_backward(const LoneLaunch& launch, const VoxelStep& step);

}  // namespace tomobatch::gpu
