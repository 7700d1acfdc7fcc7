#pragma once

#include "cuda/planar/projection_kernels.hpp"
#include "cuda/planar/warpgroups/ray_tile_weights.cuh"
#include "cuda/planar/warpgroups/warpgroup_math.cuh"

// How a block of warpgroups marches its ray tiles over lines of the grid; tile_plan.hpp explains the tiles. A `Block`
// is a ForwardBlock or a BandBlock.
namespace tomobatch::gpu {

constexpr int kRayTiles = kReaders * kReaderTiles;
constexpr int kOctets = kRayTileRays / 8;

/// A block's rays are numbered by ray tile, octet and column. Gives a ray's place in [view][column].
template <class Block>
__device__ int cell_of(const Block& block, int ray) {
  const int ray_tile = ray / kRayTileRays;
  const int octet = ray / 8 % kOctets;
  const int views = block.ray_tile_views;
  const int abreast = kRayTiles * views / block.view_slots;
  const int view = ray_tile / abreast * views + octet % views;
  return view * (kBlockCells / block.view_slots) + ray_tile % abreast * (kRayTileRays / views) + octet / views * 8 +
         ray % 8;
}

struct alignas(8) Course {
  float start;
  float slope;

  __device__ float position(float line) const { return fmaf(line, slope, start); }
};

struct alignas(16) OctetEdges {
  Course first;
  Course last;
};

/// Where a ray tile finds its voxels on one line.
struct alignas(8) Window {
  unsigned shifts;
  unsigned handle;
};

struct alignas(8) StageSize {
  int rounds;  // products for each ray tile and line
  int lines;
};

struct LineWindows {
  Window of[kRayTiles];
  float firsts[kRayTiles];
  StageSize stage;
};

struct RayTileTables {
  Course courses[kBlockCells];  // by ray
  OctetEdges edges[kOctets][kRayTiles];
  LineWindows windows[kMostBoxStages * kMostStageLines + 1];  // and one to look ahead to
  BoxRing ring;

  /// With a thread for each ray.
  __device__ void set_ray(const RayPath& path) {
    static_assert(kBlockCells == kWarpgroupBlockThreads);
    const int ray = threadIdx.x;
    courses[ray] = {path.start, path.slope};
    OctetEdges& own = edges[ray / 8 % kOctets][ray / kRayTileRays];
    if (ray % 8 == 0) own.first = courses[ray];
    if (ray % 8 == 7) own.last = courses[ray];
  }

  /// Those outside the grid too.
  __device__ Interval<int> voxels_of(int ray_tile, float line) const {
    float lowest = INFINITY;
    float highest = -INFINITY;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const OctetEdges own = edges[octet][ray_tile];
      lowest = fminf(lowest, fminf(own.first.position(line), own.last.position(line)));
      highest = fmaxf(highest, fmaxf(own.first.position(line), own.last.position(line)));
    }
    return {__float2int_rd(lowest - kWindowMargin), __float2int_ru(highest + kWindowMargin)};
  }
};

/// With a lane for each line and ray tile, and one for each line and group that fetches.
template <int kGroups, class Block, class AwaitRoom>
__device__ void fill_stage(const Block& block, const RowMaps& maps, RayTileTables& tables, unsigned rows,
                           int first_group, int step, int stage, AwaitRoom await_room) {
  const BoxStages& boxes = block.boxes;
  const int slot = threadIdx.x % 32 / 8;
  const int ray_tile = min(threadIdx.x % 8, kRayTiles - 1);
  const int line = block.first_line + step * boxes.lines + slot;
  const bool exists = slot < boxes.lines && line < block.end_line;
  const Interval<int> own = tables.voxels_of(ray_tile, line);
  auto [low, high] = own;
  for (const int other : {1, 2, 4}) {
    low = min(low, __shfl_xor_sync(kWholeWarp, low, other));
    high = max(high, __shfl_xor_sync(kWholeWarp, high, other));
  }
  const int rounds = __reduce_max_sync(kWholeWarp, exists ? (own.high - own.low) / kRayTileDepth + 1 : 1);
  // No product reads past these rows, since what lies there may not be finite.
  const int fetched = round_up(max(high - low + 1, rounds * kRayTileDepth), kBoxRows);
  const int first = min(own.low, low + fetched - rounds * kRayTileDepth);
  const unsigned first_row = rows + boxes.first_row(stage, slot, kGroups) * kBoxRowBytes;
  await_room();
  LineWindows& windows = tables.windows[stage * kMostStageLines + slot];
  windows.of[ray_tile] = {shifts_for(first), row_handle(first_row + (first - low) * kBoxRowBytes, boxes.line_rows)};
  windows.firsts[ray_tile] = first;
  windows.stage = {rounds, min(boxes.lines, block.end_line - line)};
  const int group = threadIdx.x % 8;
  tables.ring.fetch(stage, maps, first_row + group * boxes.line_rows * kBoxRowBytes, {low, line, first_group + group},
                    exists && group < kGroups ? fetched : 0);
}

/// Loads a pair of words here, where the compiler would put it off until a branch has been taken.
template <class Pair>
__device__ Pair load_now(const Pair& shared) {
  uint2 words;
  asm volatile("ld.volatile.shared.v2.b32 {%0, %1}, [%2];"
               : "=r"(words.x), "=r"(words.y)
               : "r"(shared_address(&shared)));
  return reinterpret_cast<const Pair&>(words);
}

/// One warpgroup's sums. A thread makes the weights of two rays of each ray tile.
template <int kSlices>
class RayTileSums {
 public:
  __device__ RayTileSums(const RayTileTables& tables, int reader)
      : tables_(tables), first_ray_tile_(reader * kReaderTiles) {
#pragma unroll
    for (int i = 0; i < 2 * kReaderTiles; ++i) {
      const Course course = tables.courses[own_ray(i / 2, i % 2)];
      starts_[i] = pinned(fixed_point(course.start) - fixed_point(own_quad()));
      slopes_[i] = fixed_point(course.slope);
    }
  }

  __device__ void add_stage(const LineWindows* windows, int first_line) {
    const auto [rounds, lines] = load_now(windows->stage);
#pragma unroll
    for (int ray_tile = 0; ray_tile < kReaderTiles; ++ray_tile)
      windows_[ray_tile] = load_now(windows->of[first_ray_tile_ + ray_tile]);
    if (rounds == 1) {
      add_round<false>(windows, first_line, lines, 0);
    } else {
#pragma unroll 1
      for (int round = 0; round < rounds; ++round) add_round<true>(windows, first_line, lines, round * kRayTileDepth);
    }
  }

  /// The sums of ray `own_ray(ray tile, half)` are `[ray tile][i][2 half]` and the next, for slices 8 i + 2 (lane % 4)
  /// on.
  __device__ auto& fragments() { return sums_; }
  __device__ static int own_ray(int ray_tile, int half) {
    return (threadIdx.x / 128 * kReaderTiles + ray_tile) * kRayTileRays + threadIdx.x / 32 % 4 * 16 + half * 8 +
           threadIdx.x % 32 / 4;
  }

 private:
  __device__ static float own_quad() { return threadIdx.x % 4 * 4; }

  /// Takes the voxels that lie `further` into the windows. Only if they are `kWide` can a ray lie in another round.
  template <bool kWide>
  __device__ void add_round(const LineWindows* windows, int line, int lines, int further) {
    const float between_quads = own_quad() + further + 9.5F;
    const LineWindows* const end = windows + lines;
#pragma unroll 1
    do {
#pragma unroll
      for (int ray_tile = 0; ray_tile < kReaderTiles; ++ray_tile) {
        const Window own = kWide ? windows->of[first_ray_tile_ + ray_tile] : windows_[ray_tile];
        unsigned neighbours[2];
        unsigned weights[4];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          neighbours[half] =
              neighbours_of(starts_[2 * ray_tile + half] + line * slopes_[2 * ray_tile + half], own.shifts);
          const bool is_near =
              !kWide || fabsf(tables_.courses[own_ray(ray_tile, half)].position(line) -
                              (windows->firsts[first_ray_tile_ + ray_tile] + between_quads)) < kRayTileDepth / 2;
          weigh_neighbours(is_near ? neighbours[half] : kNoNeighbours, weights[half], weights[2 + half]);
        }
        const unsigned chosen = choices_of(neighbours[0], neighbours[1]);
        begin_products();
        multiply_add_sparsely(sums_[ray_tile], weights, chosen, own.handle + further * kHandlesPerRow);
        commit_products();
        // The products keep shared memory busy, so a load needs a head start. That after a stage's last line is unused.
        if (!kWide) windows_[ray_tile] = windows[1].of[first_ray_tile_ + ray_tile];
        // With many slices, wide windows need the registers that a product under way would hold.
        await_products<kWide && kSlices >= kMaxLanes ? 0 : 1>();
      }
      ++line;
    } while (++windows != end);
    await_products<0>();
  }

  const RayTileTables& tables_;
  int first_ray_tile_;
  Window windows_[kReaderTiles];  // of the line to come
  unsigned starts_[2 * kReaderTiles];
  unsigned slopes_[2 * kReaderTiles];
  float sums_[kReaderTiles][kSlices / 8][4] = {};
};

struct VolumeMaps {
  RowMaps by_rows;
  RowMaps by_columns;

  explicit VolumeMaps(const Launch& launch) {
    const Axis x{launch.nx, 1};
    const Axis y{launch.ny, launch.nx};
    const Axis groups{launch.groups(), launch.cells()};
    by_rows = map_rows(launch.volume, launch.lanes, {x, y, groups});
    by_columns = map_rows(launch.volume, launch.lanes, {y, x, groups});
  }
};

/// For the whole block, once each thread has set its ray. The warpgroups that read then call `finish(sums)`.
template <int kSlices, class Block, class Finish>
__device__ void march(const Block& block, const VolumeMaps& maps, RayTileTables& tables, const void* ring_rows,
                      int group, Finish finish) {
  tables.ring.reset();
  __syncthreads();
  const int steps = ceil_div(block.end_line - block.first_line, block.boxes.lines);
  if (const int reader = warp_uniform(threadIdx.x / 128); reader == kReaders) {
    BlockSlices<kSlices>::give_up_registers();
    tables.ring.fill_steps(steps, block.boxes.stages, [&](int index, int stage, auto await_room) {
      fill_stage<BlockSlices<kSlices>::kGroups>(block, block.by_rows ? maps.by_rows : maps.by_columns, tables,
                                                first_box(ring_rows), group, index, stage, await_room);
    });
  } else {
    BlockSlices<kSlices>::take_registers();
    RayTileSums<kSlices> sums(tables, reader);
    const auto* windows = &shared_at<LineWindows>(pinned(shared_address(tables.windows)));
    tables.ring.read_steps(steps, block.boxes.stages, [&](int index, int stage) {
      sums.add_stage(windows + stage * kMostStageLines, block.first_line + index * block.boxes.lines);
    });
    finish(sums);
  }
}

}  // namespace tomobatch::gpu
