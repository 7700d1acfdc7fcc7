// Forward projection by Hopper's warpgroups; tile_plan.hpp explains the tiles.
#include "cuda/projection_kernels.hpp"
#include "cuda/sheaf_weights.cuh"
#include "cuda/warpgroup_math.cuh"

namespace tomobatch::gpu {
namespace {

constexpr int kSheaves = kReaders * kReaderTiles;
constexpr int kOctets = kSheafRays / 8;

/// A block's rays are numbered by sheaf, octet and column. Gives a ray's place in [view][column].
__device__ int cell_of(const ForwardBlock& block, int ray) {
  const int sheaf = ray / kSheafRays;
  const int octet = ray / 8 % kOctets;
  const int views = block.sheaf_views;
  const int abreast = kSheaves * views / block.view_slots;
  const int view = sheaf / abreast * views + octet % views;
  return view * (kBlockCells / block.view_slots) + sheaf % abreast * (kSheafRays / views) + octet / views * 8 + ray % 8;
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

/// Where a warpgroup's sheaves find their voxels on one line.
struct alignas(16) Windows {
  unsigned shifts[4];
  unsigned handles[4];
  float firsts[4];
};

struct Tables {
  Course courses[kBlockCells];  // by ray
  short cells[kBlockCells];     // by ray
  float lengths[kBlockCells];   // by cell
  OctetEdges edges[kOctets][kSheaves];
  Windows windows[kMostBoxStages][kReaders][kMostStageLines];
  int rounds[kMostBoxStages][kReaders];  // products for each sheaf and line
  BoxRing ring;

  /// With a thread for each ray. Those past the last view or column repeat it, so that they widen no window.
  __device__ void find_rays(const Launch& launch, const ForwardBlock& block) {
    static_assert(kBlockCells == kWarpgroupBlockThreads);
    const int ray = threadIdx.x;
    const int cell = cell_of(block, ray);
    const int columns = kBlockCells / block.view_slots;
    const RayPath path = launch.views[block.first_view + min(cell / columns, block.views - 1)].path(
        min(block.first_column + cell % columns, block.end_column - 1), block.by_rows);
    courses[ray] = {path.start, path.slope};
    cells[ray] = static_cast<short>(cell);
    lengths[cell] = path.length;
    OctetEdges& own = edges[ray / 8 % kOctets][ray / kSheafRays];
    if (ray % 8 == 0) own.first = courses[ray];
    if (ray % 8 == 7) own.last = courses[ray];
  }

  /// Those outside the grid too.
  __device__ Interval<int> voxels_of(int sheaf, float line) const {
    float lowest = INFINITY;
    float highest = -INFINITY;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const OctetEdges own = edges[octet][sheaf];
      lowest = fminf(lowest, fminf(own.first.position(line), own.last.position(line)));
      highest = fmaxf(highest, fmaxf(own.first.position(line), own.last.position(line)));
    }
    return {__float2int_rd(lowest - kWindowMargin), __float2int_ru(highest + kWindowMargin)};
  }
};

/// With a lane for each line and sheaf, and one for each line and group that fetches.
template <int kGroups, class AwaitRoom>
__device__ void fill_stage(const ForwardBlock& block, const RowMaps& maps, Tables& tables, unsigned rows,
                           int first_group, int step, int stage, AwaitRoom await_room) {
  const BoxStages& boxes = block.boxes;
  const int slot = threadIdx.x % 32 / 8;
  const int reader = threadIdx.x / 4 % kReaders;
  const int tile = threadIdx.x % 4;
  const int line = block.first_line + step * boxes.lines + slot;
  const bool exists = slot < boxes.lines && line < block.end_line;
  const Interval<int> own = tables.voxels_of(reader * kReaderTiles + min(tile, kReaderTiles - 1), line);
  auto [low, high] = own;
  for (const int other : {1, 2, 4}) {
    low = min(low, __shfl_xor_sync(kWholeWarp, low, other));
    high = max(high, __shfl_xor_sync(kWholeWarp, high, other));
  }
  int rounds = exists ? (own.high - own.low) / kSheafDepth + 1 : 1;
  for (const int other : {1, 2, 8, 16}) rounds = max(rounds, __shfl_xor_sync(kWholeWarp, rounds, other));
  // No product reads past these rows, since what lies there may not be finite.
  const int fetched = round_up(max(high - low + 1, __reduce_max_sync(kWholeWarp, rounds) * kSheafDepth), kBoxRows);
  const int first = min(own.low, low + fetched - rounds * kSheafDepth);
  const unsigned first_row = rows + boxes.first_row(stage, slot, kGroups) * kBoxRowBytes;
  await_room();
  Windows& windows = tables.windows[stage][reader][slot];
  windows.shifts[tile] = shifts_for(first);
  windows.handles[tile] = row_handle(first_row + (first - low) * kBoxRowBytes, boxes.line_rows);
  windows.firsts[tile] = first;
  if (slot == 0 && tile == 0) tables.rounds[stage][reader] = rounds;
  const int group = threadIdx.x % 8;
  tables.ring.fetch(stage, maps, first_row + group * boxes.line_rows * kBoxRowBytes, {low, line, first_group + group},
                    exists && group < kGroups ? fetched : 0);
}

/// One warpgroup's sums. A thread makes the weights of two rays of each sheaf.
template <int kSlices>
class SheafSums {
 public:
  __device__ explicit SheafSums(const Tables& tables) : tables_(tables) {
#pragma unroll
    for (int i = 0; i < 2 * kReaderTiles; ++i) {
      const Course course = tables.courses[own_ray(i / 2, i % 2)];
      starts_[i] = pinned(fixed_point(course.start) - fixed_point(own_quad()));
      slopes_[i] = fixed_point(course.slope);
    }
  }

  __device__ void add_stage(const Windows* windows, int first_line, int lines, int rounds) {
    if (rounds == 1) {
      add_round<false>(windows, first_line, lines, 0);
    } else {
#pragma unroll 1
      for (int round = 0; round < rounds; ++round) add_round<true>(windows, first_line, lines, round * kSheafDepth);
    }
  }

  /// As [view][column].
  __device__ void park(ParkedSums<kSlices>& parked) {
    parked.park(sums_, [&](int sheaf, int half) { return tables_.cells[own_ray(sheaf, half)]; });
  }

 private:
  __device__ static int own_ray(int sheaf, int half) {
    return (threadIdx.x / 128 * kReaderTiles + sheaf) * kSheafRays + threadIdx.x / 32 % 4 * 16 + half * 8 +
           threadIdx.x % 32 / 4;
  }
  __device__ static float own_quad() { return threadIdx.x % 4 * 4; }

  /// Takes the voxels that lie `further` into the windows. Only if they are `kWide` can a ray lie in another round.
  template <bool kWide>
  __device__ void add_round(const Windows* windows, int line, int lines, int further) {
    const float between_quads = own_quad() + further + 9.5F;
    const Windows* const end = windows + lines;
#pragma unroll 1
    do {
      const Windows own = *windows;
#pragma unroll
      for (int sheaf = 0; sheaf < kReaderTiles; ++sheaf) {
        unsigned neighbours[2];
        unsigned weights[4];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          neighbours[half] =
              neighbours_of(starts_[2 * sheaf + half] + line * slopes_[2 * sheaf + half], own.shifts[sheaf]);
          const bool is_near = !kWide || fabsf(tables_.courses[own_ray(sheaf, half)].position(line) -
                                               (own.firsts[sheaf] + between_quads)) < kSheafDepth / 2;
          weigh_neighbours(is_near ? neighbours[half] : kNoNeighbours, weights[half], weights[2 + half]);
        }
        const unsigned chosen = choices_of(neighbours[0], neighbours[1]);
        begin_products();
        multiply_add_sparsely(sums_[sheaf], weights, chosen, own.handles[sheaf] + further * kHandlesPerRow);
        commit_products();
        // Wide windows need the registers that a product under way would hold.
        await_products<kWide ? 0 : 1>();
      }
      ++line;
    } while (++windows != end);
    await_products<0>();
  }

  const Tables& tables_;
  unsigned starts_[2 * kReaderTiles];
  unsigned slopes_[2 * kReaderTiles];
  float sums_[kReaderTiles][kSlices / 8][4] = {};
};

/// Applies the step to a block's rays. A warp takes one part of the slices.
template <int kSlices>
__device__ void finish_rays(const Launch& launch, const ForwardBlocks& blocks, const ForwardBlock& block,
                            const Tables& tables, const RayStep& step, int group, const ParkedSums<kSlices>& parked) {
  constexpr int kLanes = BlockSlices<kSlices>::kLanes;
  const int part = warp_uniform(threadIdx.x / 32) * kPartLanes;
  const int first_slice = group * kLanes + part;
  if (part >= kSlices) return;
  const int columns = kBlockCells / block.view_slots;
  float scales[kPartLanes];
  float squares[kPartLanes] = {};
#pragma unroll
  for (int i = 0; i < kPartLanes; ++i) scales[i] = load_constant(launch.scales + first_slice + i);
  constexpr int kAtOnce = BlockSlices<kSlices>::kCellsAtOnce;
#pragma unroll 1
  for (int first = threadIdx.x % 32; first < block.views * columns; first += 32 * kAtOnce) {
    const auto view_of = [&](int k) { return min((first + 32 * k) / columns, block.views - 1); };
    const auto column_of = [&](int k) { return block.first_column + (first + 32 * k) % columns; };
    Index places[kAtOnce];
    RayStep::Input inputs[kAtOnce][kPartLanes];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      places[k] =
          Index{launch.lines[block.first_view + view_of(k)]} * launch.columns + min(column_of(k), launch.columns - 1);
#pragma unroll
      for (int i = 0; i < kPartLanes; ++i) inputs[k][i] = step.load(min(first_slice + i, launch.slices - 1), places[k]);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + 32 * k >= block.views * columns || column_of(k) >= block.end_column) continue;
      const int view = block.first_view + view_of(k);
      const float gain = launch.views[view].rounded().gain(column_of(k));
      const float length = tables.lengths[first + 32 * k] * launch.voxel_size * (1 / kSheafWeight);
      alignas(16) float values[kPartLanes];
      parked.take(first + 32 * k, part, values);
#pragma unroll
      for (int i = 0; i < kPartLanes; ++i) {
        const float integral = values[i] * length * inverse_power_of_two(scales[i]);
        if (step.integrals != nullptr && first_slice + i < launch.slices)
          step.integrals[(first_slice + i) * launch.rays + places[k]] = integral;
        const float residual = RayStep::residual(inputs[k][i], integral) * scales[i];
        squares[i] = fmaf(residual, residual, squares[i]);
        values[i] = residual * inputs[k][i].weight * gain;
      }
      const Index row = first_slice / kLanes * launch.subset_rays() + Index{view} * launch.columns + column_of(k);
      store_part(launch.residual, row * kLanes + part % kLanes, values);
    }
  }
#pragma unroll
  for (int i = 0; i < kPartLanes; ++i) {
    for (int other = 1; other < 32; other *= 2) squares[i] += __shfl_xor_sync(kWholeWarp, squares[i], other);
    if (threadIdx.x % 32 == 0 && first_slice + i < launch.slices)
      blocks.squares[Index{first_slice + i} * blocks.squares_stride + blockIdx.x] = squares[i];
  }
}

struct VolumeMaps {
  RowMaps by_rows;
  RowMaps by_columns;
};

template <int kSlices>
__global__ void __launch_bounds__(kWarpgroupBlockThreads, BlockSlices<kSlices>::kBlocksAtOnce)
    forward_kernel(const __grid_constant__ Launch launch, const __grid_constant__ ForwardBlocks blocks,
                   const __grid_constant__ VolumeMaps maps, const __grid_constant__ RayStep step, int first_group) {
  extern __shared__ int4 ring_rows[];
  __shared__ Tables tables;
  constexpr int kGroups = BlockSlices<kSlices>::kGroups;
  const int group = first_group + blockIdx.y * kGroups;
  const ForwardBlock block = blocks.blocks[blockIdx.x];
  tables.ring.reset();
  tables.find_rays(launch, block);
  __syncthreads();
  const int steps = ceil_div(block.end_line - block.first_line, block.boxes.lines);
  if (const int reader = warp_uniform(threadIdx.x / 128); reader == kReaders) {
    BlockSlices<kSlices>::give_up_registers();
    tables.ring.fill_steps(steps, block.boxes.stages, [&](int index, int stage, auto await_room) {
      fill_stage<kGroups>(block, block.by_rows ? maps.by_rows : maps.by_columns, tables, first_box(ring_rows), group,
                          index, stage, await_room);
    });
  } else {
    BlockSlices<kSlices>::take_registers();
    SheafSums<kSlices> sums(tables);
    const auto* own_windows = &shared_at<Windows>(pinned(shared_address(tables.windows[0][reader])));
    tables.ring.read_steps(steps, block.boxes.stages, [&](int index, int stage) {
      const int line = block.first_line + index * block.boxes.lines;
      sums.add_stage(own_windows + stage * (kReaders * kMostStageLines), line,
                     min(block.boxes.lines, block.end_line - line), warp_uniform(tables.rounds[stage][reader]));
    });
    auto& parked = reinterpret_cast<ParkedSums<kSlices>&>(ring_rows);
    sums.park(parked);
    finish_rays(launch, blocks, block, tables, step, group, parked);
  }
}

}  // namespace

void warpgroup_forward(const Launch& launch, const ForwardBlocks& blocks, const RayStep& step) {
  const Axis x{launch.nx, 1};
  const Axis y{launch.ny, launch.nx};
  const Axis groups{launch.groups(), launch.cells()};
  const VolumeMaps maps{map_rows(launch.volume, launch.lanes, {x, y, groups}),
                        map_rows(launch.volume, launch.lanes, {y, x, groups})};
  with_block_slices(launch.lanes, launch.groups(), [&](auto slices, int first_group, int count) {
    launch_with_shared(forward_kernel<slices.value>, dim3(blocks.count, count), kWarpgroupBlockThreads / 32,
                       BlockSlices<slices.value>::shared_bytes(blocks.rows), launch, blocks, maps, step, first_group);
  });
}

}  // namespace tomobatch::gpu
