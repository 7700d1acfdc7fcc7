// Forward projection by Hopper's warpgroups, over the whole grid; tile_plan.hpp explains the tiles.
#include "cuda/planar/warpgroups/ray_finisher.cuh"
#include "cuda/planar/warpgroups/ray_tile_sums.cuh"

namespace tomobatch::gpu {
namespace {

struct Tables {
  RayTileTables ray_tiles;
  short cells[kBlockCells];    // by ray
  float lengths[kBlockCells];  // by cell

  /// With a thread for each ray. Those past the last view or column repeat it, so that they widen no window.
  __device__ void find_rays(const Launch& launch, const ForwardBlock& block) {
    const int cell = cell_of(block, threadIdx.x);
    const int columns = kBlockCells / block.view_slots;
    const RayPath path = launch.views[block.first_view + min(cell / columns, block.views - 1)].path(
        min(block.first_column + cell % columns, block.end_column - 1), block.by_rows);
    ray_tiles.set_ray(path);
    cells[threadIdx.x] = static_cast<short>(cell);
    lengths[cell] = path.length;
  }
};

template <int kSlices>
__device__ void finish_rays(const Launch& launch, const ForwardBlocks& blocks, const ForwardBlock& block,
                            const Tables& tables, const RayStep& step, int group, const ParkedSums<kSlices>& parked) {
  constexpr int kLanes = BlockSlices<kSlices>::kLanes;
  constexpr int kAtOnce = BlockSlices<kSlices>::kCellsAtOnce;
  const int part = warp_uniform(threadIdx.x / 32) * kPartLanes;
  if (part >= kSlices) return;
  const int columns = kBlockCells / block.view_slots;
  RayFinisher finisher(launch, step, kLanes, group * kLanes + part);
#pragma unroll 1
  for (int first = threadIdx.x % 32; first < block.views * columns; first += 32 * kAtOnce) {
    const auto column_of = [&](int cell) { return block.first_column + cell % columns; };
    RayFinisher::Ray rays[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int cell = first + 32 * k;
      finisher.load(rays[k], block.first_view + min(cell / columns, block.views - 1),
                    min(column_of(cell), launch.columns - 1));
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int cell = first + 32 * k;
      if (cell >= block.views * columns || column_of(cell) >= block.end_column) continue;
      alignas(16) float sums[kPartLanes];
      parked.take(cell, part, sums);
      finisher.finish(rays[k], tables.lengths[cell], sums);
    }
  }
  finisher.store_squares(blocks.squares + blockIdx.x, blocks.squares_stride);
}

/// Without residuals there is nothing to load or to add up, so each thread stores its sums from where they are.
template <int kSlices>
__device__ void store_integrals(const Launch& launch, const ForwardBlock& block, const Tables& tables, float* integrals,
                                int group, RayTileSums<kSlices>& sums) {
  const int columns = kBlockCells / block.view_slots;
  const int first_slice = group * BlockSlices<kSlices>::kLanes + threadIdx.x % 4 * 2;
#pragma unroll
  for (int ray = 0; ray < 2 * kReaderTiles; ++ray) {
    const int cell = tables.cells[sums.own_ray(ray / 2, ray % 2)];
    const int column = block.first_column + cell % columns;
    if (cell >= block.views * columns || column >= block.end_column) continue;
    const float unit = tables.lengths[cell] * launch.voxel_size * (1 / kRayTileWeight);
    float* const to = integrals + Index{launch.lines[block.first_view + cell / columns]} * launch.columns + column;
#pragma unroll
    for (int i = 0; i < kSlices / 4; ++i) {
      const int slice = first_slice + i / 2 * 8 + i % 2;
      const float sum = sums.fragments()[ray / 2][i / 2][ray % 2 * 2 + i % 2];
      const float scale = load_constant(launch.scales + slice);
      if (slice < launch.slices) to[slice * launch.rays] = sum * unit * inverse_power_of_two(scale);
    }
  }
}

template <int kSlices, bool kHasResiduals>
__global__ void __launch_bounds__(kWarpgroupBlockThreads, BlockSlices<kSlices>::kBlocksAtOnce)
    forward_kernel(const __grid_constant__ Launch launch, const __grid_constant__ ForwardBlocks blocks,
                   const __grid_constant__ VolumeMaps maps, const __grid_constant__ RayStep step, int first_group) {
  extern __shared__ int4 ring_rows[];
  __shared__ Tables tables;
  const int group = first_group + blockIdx.y * BlockSlices<kSlices>::kGroups;
  const ForwardBlock block = blocks.blocks[blockIdx.x];
  tables.find_rays(launch, block);
  march<kSlices>(block, maps, tables.ray_tiles, ring_rows, group, [&](RayTileSums<kSlices>& sums) {
    if constexpr (kHasResiduals) {
      auto& parked = reinterpret_cast<ParkedSums<kSlices>&>(ring_rows);
      parked.park(sums.fragments(), [&](int ray_tile, int half) { return tables.cells[sums.own_ray(ray_tile, half)]; });
      finish_rays(launch, blocks, block, tables, step, group, parked);
    } else {
      store_integrals(launch, block, tables, step.integrals, group, sums);
    }
  });
}

}  // namespace

void warpgroup_forward(const Launch& launch, const ForwardBlocks& blocks, const RayStep& step) {
  const VolumeMaps maps(launch);
  with_block_slices(launch.lanes, launch.groups(), [&](auto slices, int first_group, int count) {
    const auto kernel =
        blocks.squares != nullptr ? forward_kernel<slices.value, true> : forward_kernel<slices.value, false>;
    launch_with_shared(kernel, dim3(blocks.count, count), kWarpgroupBlockThreads / 32,
                       BlockSlices<slices.value>::shared_bytes(blocks.rows), launch, blocks, maps, step, first_group);
  });
}

}  // namespace tomobatch::gpu
