// Forward projection by Hopper's warpgroups, a band at a time; band_plan.hpp explains the bands.
#include "cuda/planar/stacking.hpp"
#include "cuda/planar/warpgroups/ray_finisher.cuh"
#include "cuda/planar/warpgroups/ray_tile_sums.cuh"

namespace tomobatch::gpu {
namespace {

/// The sums of some views' rays, as [part][quarter][ray]. A quarter has the four slices that one thread has of a part.
/// A single slice has just one float for each ray.
struct RunSums {
  float* values;
  bool is_single;
  int first_view;
  int end_view;
  int rays;

  __device__ float4* of(int part, int quarter, int ray) const {
    return reinterpret_cast<float4*>(values) + Index{4 * part + quarter} * rays + ray;
  }

  __device__ void take(int part, int ray, float (&sums)[kPartLanes]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 quarter = is_single ? float4{i == 0 ? values[ray] : 0} : *of(part, i, ray);
      sums[2 * i] = quarter.x, sums[2 * i + 1] = quarter.y, sums[2 * i + 8] = quarter.z, sums[2 * i + 9] = quarter.w;
    }
  }
};

template <int kSlices>
__global__ void __launch_bounds__(kWarpgroupBlockThreads, BlockSlices<kSlices>::kBlocksAtOnce)
    band_kernel(const __grid_constant__ Launch launch, const BandBlock* blocks, const __grid_constant__ VolumeMaps maps,
                const RunSums run, int first_group) {
  extern __shared__ int4 ring_rows[];
  __shared__ RayTileTables tables;
  __shared__ int places[kBlockCells];  // of each ray among the sums; negative if it does not count
  cudaTriggerProgrammaticLaunchCompletion();
  const int group = first_group + blockIdx.y * BlockSlices<kSlices>::kGroups;
  const BandBlock block = blocks[blockIdx.x];
  if (block.first_view >= run.end_view || block.first_view + block.views <= run.first_view) {
    // Some block must wait, or this band could end before the one that it follows.
    if (blockIdx.x == 0) cudaGridDependencySynchronize();
    return;
  }
  const int cell = cell_of(block, threadIdx.x);
  const int columns = kBlockCells / block.view_slots;
  const int view = block.first_view + min(cell / columns, block.views - 1);
  const BandBlock::Ray ray = block.ray(launch.views[view], cell % columns, launch.columns);
  tables.set_ray(launch.views[view].path(ray.column, block.by_rows));
  const bool counts = ray.counts && cell / columns < block.views && view >= run.first_view && view < run.end_view;
  places[threadIdx.x] = counts ? (view - run.first_view) * launch.columns + ray.column : -1;

  march<kSlices>(block, maps, tables, ring_rows, group, [&](RayTileSums<kSlices>& sums) {
    // The band before adds first. Within a band no two threads add to one sum; an atomic just need not wait for it.
    cudaGridDependencySynchronize();
    const int first_part = group * BlockSlices<kSlices>::kLanes / kPartLanes;
#pragma unroll
    for (int i = 0; i < 2 * kReaderTiles; ++i) {
      const int place = places[sums.own_ray(i / 2, i % 2)];
      if (place < 0) continue;
      if (kSlices == kPartLanes && run.is_single) {
        if (threadIdx.x % 4 == 0) atomicAdd(run.values + place, sums.fragments()[i / 2][0][i % 2 * 2]);
        continue;
      }
#pragma unroll
      for (int part = 0; part < kSlices / kPartLanes; ++part) {
        const float* low = sums.fragments()[i / 2][2 * part] + i % 2 * 2;
        const float* high = sums.fragments()[i / 2][2 * part + 1] + i % 2 * 2;
        atomicAdd(run.of(first_part + part, threadIdx.x % 4, place), float4{low[0], low[1], high[0], high[1]});
      }
    }
  });
}

constexpr int kFinishWarps = 4;
constexpr int kFinishColumns = 128;  // of one view, for a warp

TOMOBATCH_PORTABLE int warps_per_view(const Launch& launch) { return ceil_div(launch.columns, kFinishColumns); }

__global__ void __launch_bounds__(32 * kFinishWarps)
    finish_kernel(const __grid_constant__ Launch launch, const RunSums run, const __grid_constant__ RayStep step,
                  float* squares, int squares_stride) {
  const int warp = run.first_view * warps_per_view(launch) + blockIdx.x * kFinishWarps + threadIdx.x / 32;
  const int index = warp / warps_per_view(launch);
  if (index >= run.end_view) return;
  const BasicView<float> view = launch.views[index].rounded();
  const int first = warp % warps_per_view(launch) * kFinishColumns;
  RayFinisher finisher(launch, step, launch.lanes, blockIdx.y * kPartLanes);
#pragma unroll 1
  for (int column = first + threadIdx.x % 32; column < min(launch.columns, first + kFinishColumns); column += 32) {
    RayFinisher::Ray ray;
    finisher.load(ray, index, column);
    float sums[kPartLanes];
    run.take(blockIdx.y, (index - run.first_view) * launch.columns + column, sums);
    finisher.finish(ray, view.step_length(column) / view.half_width(column), sums);
  }
  finisher.store_squares(squares + warp, squares_stride);
}

/// A band that `follows` another starts while that one's last blocks still run.
template <int kSlices>
void launch_band(dim3 grid, int rows, bool follows, const Launch& launch, const BandBlock* blocks,
                 const VolumeMaps& maps, const RunSums& run, int first_group) {
  const int shared_bytes = BlockSlices<kSlices>::ring_bytes(rows);
  allow_shared(band_kernel<kSlices>, shared_bytes);
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = follows ? 1 : 0;
  const cudaLaunchConfig_t config{
      grid, dim3(kWarpgroupBlockThreads), static_cast<std::size_t>(shared_bytes), launch.stream, &overlap, 1};
  check(cudaLaunchKernelEx(&config, band_kernel<kSlices>, launch, blocks, maps, run, first_group), "launch a kernel");
}

void project_views(const Launch& launch, const VolumeMaps& maps, const Bands& bands, const BandRun& run, Range views,
                   const RayStep& step) {
  const int parts = launch.groups() * launch.lanes / kPartLanes;
  const Index lanes = summed_lanes(launch.slices);
  const RunSums sums{bands.sums, lanes == 1, static_cast<int>(views.first), static_cast<int>(views.end()),
                     static_cast<int>(views.count) * launch.columns};
  check(cudaMemsetAsync(sums.values, 0, sizeof(float) * lanes * sums.rays, launch.stream), "clear the rays' sums");
  with_block_slices(launch.lanes, launch.groups(), [&](auto slices, int first_group, int count) {
    for (const Range& band : run.bands) {
      launch_band<slices.value>(dim3(band.count, count), run.rows, band != run.bands[0], launch, bands.blocks_of(band),
                                maps, sums, first_group);
    }
  });
  const dim3 grid(ceil_div<Index>(views.count * warps_per_view(launch), kFinishWarps), parts);
  finish_kernel<<<grid, 32 * kFinishWarps, 0, launch.stream>>>(launch, sums, step, bands.squares, band_squares(launch));
  check_launch();
}

}  // namespace

int band_squares(const Launch& launch) { return launch.view_count * warps_per_view(launch); }

void band_forward(const Launch& launch, const Bands& bands, const RayStep& step) {
  const VolumeMaps maps(launch);
  for (const BandRun& run : bands.runs) {
    for (const Range views : cut(run.views, bands.summed_views)) project_views(launch, maps, bands, run, views, step);
  }
}

}  // namespace tomobatch::gpu
