#pragma once

#include "geometry/layers.hpp"

// The tiles of the fans on tensor cores. A block has eight warps and one chunk of layers. For each plane or view, its
// *line*, it copies the window of cells that it reaches into a ring in shared memory.
//
// Forward, a block takes up to 256 rays of one RayTile that cross the strip's middle plane in one *stretch*, so that
// they lie abreast. A warp has 8 columns of 4 views, and a product takes 16 of those rays and 16 voxels of a plane.
//
// Backward, a block takes 16 sides of 16 planes, and a warp 8 of 4. A product takes 16 voxels and 16 columns of a view.
//
// A warp that reaches further takes more products, in *rounds*.
namespace tomobatch::gpu {

constexpr int kFanWarps = 8;
constexpr int kFanThreads = 32 * kFanWarps;
constexpr int kFanBlockSide = 16;
constexpr int kMostTileViews = 16;
constexpr int kWidestWindow = 170;
constexpr std::size_t kFanSharedBytes = 82 << 10;

/// Views of one group at nearly the same angle.
struct RayTile {
  int views[kMostTileViews];
  int count;
  int slot_bits;  // a block has room for 4, 8 or 16 views
  int group;
  // Stretch i starts where the middle view's ray of column first_column + i columns crosses.
  float first_column;
  float last_column;
  float columns;
  int stretches;

  TOMOBATCH_PORTABLE int middle_view() const { return views[count / 2]; }
};

/// Whether the windows of a back projection fit the ring.
bool has_narrow_shadows(const Scan& scan, const LayerPlan& plan);

/// In the order of their groups. Gives nothing if a window may be too wide.
std::optional<std::vector<RayTile>> plan_ray_tiles(const Scan& scan, const LayerPlan& plan);

}  // namespace tomobatch::gpu
