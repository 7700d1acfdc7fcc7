#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backend/projector.hpp"
#include "cuda/runtime/rounding.hpp"

// The tiles of the projectors for parallel and fan beam.
//
// All slices share one system matrix, and a small tile of it is nearly dense. So the kernels make a tile's weights
// in registers and multiply them with up to 64 slices at once. Operands are halves with the slices innermost: one
// *row* holds a voxel's or a ray's value in all slices of a group. Rows pass through a ring of stages in shared memory.
//
// Forward: a block marches 512 rays (some views x some columns) over the lines of the grid. A product takes 16 rays
// and 16 neighbouring voxels of one line. A warp has two such tiles, and loads their voxels once if they lie close.
//
// In sparse views no 16 rays lie that close. A product then takes one *octet* of 8 rays, with its own 16 voxels.
//
// Backward: a block sums all views for 32 x 18 voxels. A product takes 4 x 6 voxels, the largest tile that meets at
// most 8 columns at every angle, and those 8 columns of two views. A warp has two such tiles.
//
// A tile that reaches further (sparse views, another voxel size) takes more products.
//
// On Hopper a *warpgroup* of four warps multiplies the weights of 64 rays or voxels with rows where they lie in shared
// memory. Little else runs during a product, so it takes two groups where it can, and each weight serves 128 slices.
// Forward, a block has six *ray tiles* of 64 rays, and a product takes a ray tile and 32 voxels of a line. Of any four
// neighbours at most two have a weight, so it is a sparse product, at the cost of 16 voxels. Blocks whose rays spread
// further or weigh more voxels stay with the warps, unless bands (band_plan.hpp) help. Backward, a block has 3 x 2
// *squares* of 8 x 8 voxels, and a product takes a square and 16 columns of a view.
//
// In float32 a row has 32 slices, and two slots take the ring's place. The forward blocks are the same, and a thread
// has 8 neighbouring rays. A backward block has 32 x 32 voxels, and a thread 2 x 2. Shared memory is the narrow place,
// so both use most rows that they load for several rays or voxels.
namespace tomobatch::gpu {

constexpr int kMaxLanes = 64;  // slices in a group
constexpr int kFloatLanes = 32;
constexpr int kMaxStages = 8;

/// The 16 spare bytes spread consecutive rows over all banks.
TOMOBATCH_PORTABLE constexpr int row_bytes(int lanes) { return 2 * lanes + 16; }

constexpr int kForwardWarps = 16;
constexpr int kForwardRays = 32 * kForwardWarps;
constexpr int kMostViewSlots = 16;
constexpr int kForwardDepth = 16;  // voxels in a product
constexpr int kFullStageLines = 4;

constexpr int kBoxRowBytes = 2 * kMaxLanes;  // for warpgroups, in any stack
constexpr int kBoxRows = 8;                  // which are fetched together
constexpr int kMostBoxStages = 4;
constexpr int kReaders = 2;      // warpgroups that multiply
constexpr int kReaderTiles = 3;  // the ray tiles or squares of each
constexpr int kRayTileRays = 64;
constexpr int kBlockCells = kReaders * kReaderTiles * kRayTileRays;  // rays or voxels
constexpr int kRayTileDepth = 32;
constexpr int kMostStageLines = 4;
constexpr int kSquareSide = 8;
constexpr int kSquareDepth = 16;
constexpr int kMostStageViews = 8;

/// The ring of a block of warpgroups.
struct BoxStages {
  int stages;
  int lines;  // or views, in a stage
  int line_rows;

  /// With as many lines in a stage as leave three stages for two groups.
  static std::optional<BoxStages> fit(int line_rows, int most_lines, int box_rows);

  int group_rows() const { return stages * lines * line_rows; }
  /// Where a line of the first group starts. The second group's follows it.
  TOMOBATCH_PORTABLE int first_row(int stage, int line, int groups) const {
    return (stage * lines + line) * groups * line_rows;
  }
};

struct ForwardBlock {
  int first_view;
  int views;  // those in use, of `view_slots`
  int view_slots;
  int views_per_warp;
  int first_column;
  int end_column;
  int column_bits;  // of its table of rays, which may have room for more
  int by_rows;
  int by_octet;
  int first_line;
  int end_line;
  float reach;  // of any of its rays along a line
  // Line l's window starts at voxel floor(window_start + l window_slope) and has `window_rows` rows.
  float window_start;
  float window_slope;
  int window_rows;
  int lines_per_stage;
  int stages;
  int ray_tile_views;  // 0 unless warpgroups take the block
  BoxStages boxes;

  TOMOBATCH_PORTABLE int columns() const { return 1 << column_bits; }
  TOMOBATCH_PORTABLE int stage_rows() const { return lines_per_stage * window_rows + kForwardDepth; }
};

constexpr int kBackwardWarps = 12;
constexpr int kBlockWidth = 32;
constexpr int kBlockHeight = 18;
constexpr int kBackwardDepth = 8;  // columns of one view in a product

struct BackwardRing {
  int window_rows;
  int views_per_stage;
  int stages;

  TOMOBATCH_PORTABLE int stage_rows() const { return views_per_stage * window_rows + kBackwardDepth; }
};

constexpr int kFloatBackwardWarps = 16;
constexpr int kFloatBlockSide = 32;

struct FloatSlots {
  int window_rows;
  int views;          // in a slot
  float weight_unit;  // a power of two that no weight exceeds
};

struct TilePlan {
  std::vector<ForwardBlock> forward;
  int warpgroup_blocks;  // which come first
  int warpgroup_rows;    // of a group, in their largest ring
  int forward_rows;      // in the others' largest ring, or in a slot
  std::optional<BoxStages> warpgroup_backward;
  BackwardRing backward;
  FloatSlots float_backward;
};

struct Card {
  std::size_t shared_bytes;  // for a block; 0 before sm_80
  bool has_warpgroups;

  /// That a block of warpgroups has room for; 0 without warpgroups.
  int box_rows() const;
};

/// Chooses tiles for a card. Gives nothing if the geometry does not suit them. A plan that `has_bands`, or
/// interpolates, needs no forward blocks.
std::optional<TilePlan> plan_tiles(const Scan& scan, const Subset& subset, Weighing weighing, Precision precision,
                                   Card card, bool has_bands = false);

}  // namespace tomobatch::gpu
