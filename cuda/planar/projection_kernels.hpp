#pragma once

#include <functional>

#include "backend/projector.hpp"
#include "cuda/planar/warpgroups/band_plan.hpp"
#include "cuda/runtime/stream.hpp"

namespace tomobatch::gpu {

/// What every projection kernel is told about a subset and a stack. All pointers are to device memory.
struct Launch {
  const View* views;
  const int* lines;  // of each view in a sinogram
  int view_count;
  int columns;
  int nx;
  int ny;
  Index rays;        // in a sinogram
  float voxel_size;  // or 1, to interpolate
  Weighing weighing;

  int slices;
  int lanes;
  Precision precision;
  const float* scales;  // powers of two that bring each slice into its operands' range
  void* volume;         // [group][y][x][lane]; none to interpolate
  void* residual;       // [group][view][column][lane], times the ray's gain
  Stream stream;

  TOMOBATCH_PORTABLE bool interpolates() const { return weighing == Weighing::interpolated; }
  TOMOBATCH_PORTABLE int groups() const { return ceil_div(slices, lanes); }
  TOMOBATCH_PORTABLE Index cells() const { return Index{nx} * ny; }
  TOMOBATCH_PORTABLE Index subset_rays() const { return Index{view_count} * columns; }
};

/// The scales for `gain` times the magnitudes of the slices of `input`, and 1 for the lanes after them.
void find_scales(const Launch& launch, const SlabView& input, float gain, float* scales);
void load_volume_operand(const Launch& launch, Field volume, Field mask);
void load_ray_operand(const Launch& launch, Field rays, Field measured);

/// The blocks of one forward launch. It leaves their sums of squared, scaled residuals in `squares[slice][block]`,
/// whose rows are `squares_stride` long.
struct ForwardBlocks {
  const ForwardBlock* blocks;
  int count;
  int rows;  // in the largest ring, or in a slot
  float* squares;
  int squares_stride;
};

/// Without `squares` it stores only the integrals.
void warpgroup_forward(const Launch& launch, const ForwardBlocks& blocks, const RayStep& step);
/// With `sums_alone` it only stores them in the step's volume.
void warpgroup_backward(const Launch& launch, const BoxStages& shape, const VoxelStep& step, bool sums_alone);

/// Leaves sums of squares as ForwardBlocks do, in rows that are `band_squares` long.
struct Bands {
  std::function<const BandBlock*(Range)> blocks_of;  // a band
  std::span<const BandRun> runs;
  float* sums;
  Index summed_views;  // that those have room for
  float* squares;
};

int band_squares(const Launch& launch);
void band_forward(const Launch& launch, const Bands& bands, const RayStep& step);

void tensor_forward(const Launch& launch, const ForwardBlocks& blocks, const RayStep& step);
void tensor_backward(const Launch& launch, const BackwardRing& ring, const VoxelStep& step);

void float_forward(const Launch& launch, const ForwardBlocks& blocks, const RayStep& step);
void float_backward(const Launch& launch, const FloatSlots& slots, const VoxelStep& step);

int general_forward_blocks(const Launch& launch);
void general_forward(const Launch& launch, const RayStep& step, float* squares);
void general_backward(const Launch& launch, const VoxelStep& step);

/// Adds up `squares` for each slice, in a fixed order, and undoes the scale.
void sum_squares(const Launch& launch, const float* squares, int block_count, double* sums);

}  // namespace tomobatch::gpu
