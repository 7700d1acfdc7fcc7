// The back projection's fan on tensor cores; ray_tiles.hpp explains the tiles.
#include "cuda/cone/layers/line_ring.cuh"

namespace tomobatch::gpu {
namespace {

using layers::Batch;
using layers::Span;
using layers::Strip;

#if TOMOBATCH_TENSOR_CORES
constexpr int kViewsAtOnce = 64;
constexpr int kWarpSides = 8;
constexpr int kWarpPlanes = 4;

/// A view as seen from a warp's first voxel and the first column of its window.
struct alignas(16) LocalView {
  float offset;
  float step;
  float side;
  float ahead;
  float side_step;
  float ahead_step;
  int first_column;        // of the block's window
  unsigned short skipped;  // of that
  unsigned short depth;

  /// For the voxels of planes 2 `pair` and the next, and 16 columns from `further` on.
  __device__ void make_weights(int pair, int further, unsigned (&weights)[4]) const {
    const float own_side = fan_lane() / 4;
    const float column = 2 * (fan_lane() % 4) + further + 0.5F;  // between the thread's first two
    const float plane = 2 * pair + 0.5F;
    const float own_step = fmaf(-plane, side_step, fmaf(own_side, ahead_step, step));
    const float near = fmaf(column, own_step, fmaf(-plane, side, fmaf(own_side, ahead, offset)));
    const __half2 middles = __floats2half2_rn(near, fmaf(8, own_step, near));
    const __half2 steps = __float2half2_rn(own_step);
    const __half2 ray = __floats2half2_rn(fmaf(column, side_step, side), fmaf(column, ahead_step, ahead));
    const __half2 turn = __floats2half2_rn(side_step, ahead_step);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const __half2 columns = __floats2half2_rn(8 * half - 0.5F, 8 * half + 0.5F);
      const __half2 sides = __hfma2(columns, __low2half2(turn), __low2half2(ray));
      const __half2 reaches = __hmax2(__habs2(sides), __habs2(__hfma2(columns, __high2half2(turn), __high2half2(ray))));
      const __half2 offsets =
          __hfma2(steps, __floats2half2_rn(-0.5F, 0.5F), half == 0 ? __low2half2(middles) : __high2half2(middles));
#pragma unroll
      for (int upper = 0; upper < 2; ++upper)
        weights[2 * half + upper] =
            hat(__hfma2(sides, __float2half2_rn(0.5F - upper), offsets), __float2half2_rn(-1), reaches);
    }
  }

  /// The same with FDK's weights, for a view whose offsets are divided by the root of its own.
  __device__ void interpolate(int pair, int further, unsigned (&weights)[4]) const {
    const float own_side = fan_lane() / 4;
#pragma unroll
    for (int upper = 0; upper < 2; ++upper) {
      const float plane = 2 * pair + upper;
      const Interpolation voxel(fmaf(-plane, side, fmaf(own_side, ahead, offset)),
                                fmaf(-plane, side_step, fmaf(own_side, ahead_step, step)),
                                2 * (fan_lane() % 4) + further + 0.5F);
      weights[upper] = voxel.near();
      weights[2 + upper] = voxel.far();
    }
  }
};

/// FDK's weight of a view at a voxel.
__device__ float fdk_weight_at(const LayerView& view, int side, int plane) {
  const float step = layers::offset_step(view, side, plane);
  return view.fdk_weight / (step * step);
}

/// The detector's columns that have weight in a rectangle of voxels.
template <bool kInterpolates>
__device__ Span columns_of(const LayerView& view, Span sides, Span planes, int columns) {
  Interval<float> hull{INFINITY, -INFINITY};
  float least_step = INFINITY;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const float side = corner % 2 == 0 ? sides.first : sides.end() - 1;
    const float plane = corner < 2 ? planes.first : planes.end() - 1;
    const float step = layers::offset_step(view, side, plane);
    const float column = __fdividef(-layers::Column(view, 0).offset(side, plane), step);
    hull = {fminf(hull.low, column), fmaxf(hull.high, column)};
    least_step = fminf(least_step, fabsf(step));
  }
  const float reach =
      (kInterpolates
           ? 1
           : __fdividef(fmaxf(layers::Column(view, hull.low).reach(), layers::Column(view, hull.high).reach()),
                        least_step - fmaxf(fabsf(view.side_step), fabsf(view.ahead_step)))) +
      layers::kMargin;
  const int first = __float2int_rd(hull.low - reach) + 1;
  return sides.count > 0 && planes.count > 0
             ? Span{first, __float2int_rd(hull.high + reach) + 1 - first}.within({0, columns})
             : Span{};
}
#endif

template <bool kInterpolates>
__global__ void __launch_bounds__(kFanThreads, 2) fan_back_kernel(const __grid_constant__ LayerLaunch launch) {
#if TOMOBATCH_TENSOR_CORES
  extern __shared__ int4 ring[];
  __shared__ LocalView all_views[kFanWarps][kViewsAtOnce];
  const Batch& batch = launch.batch;
  const Strip& strip = batch.voxels.strip;
  const int side_blocks = ceil_div(strip.sides, kFanBlockSide);
  const int group = blockIdx.z;
  const int chunk = blockIdx.y;
  const int block_side = blockIdx.x % side_blocks * kFanBlockSide;
  const int block_plane = strip.planes.first + blockIdx.x / side_blocks * kFanBlockSide;
  const int side = block_side + fan_warp() % 2 * kWarpSides;
  const int plane = block_plane + fan_warp() / 2 * kWarpPlanes;
  const auto shadow = [&](const LayerView& view, Span sides, Span planes) {
    return columns_of<kInterpolates>(view, sides.within({0, strip.sides}), planes.within(strip.planes),
                                     batch.rays.columns);
  };
  LocalView* local = all_views[fan_warp()];
  const Span views = launch.views_of(group);
  const Index view_cells = launch.ray_line(views.first + 1, 0, 0) - launch.ray_line(views.first, 0, 0);
  // FDK's weights have a unit. Counted from that of one view at one voxel, they fit halves.
  const float weight_unit = kInterpolates ? fdk_weight_at(batch.all_views[views.first], block_side, block_plane) : 1;
  FanSums sums = {};

  for (int first = views.first; first < views.end(); first += kViewsAtOnce) {
    const int count = min(kViewsAtOnce, views.end() - first);
    // Each warp finds the same width.
    int width = 1;
    for (int i = fan_lane(); i < count; i += 32) {
      const LayerView view = batch.all_views[first + i];
      const Span of_block = shadow(view, {block_side, kFanBlockSide}, {block_plane, kFanBlockSide});
      const Span own = shadow(view, {side, kWarpSides}, {plane, kWarpPlanes}).within(of_block);
      const int depth = round_up(own.count, kProductDepth);
      const int window = round_up(of_block.count, kProductDepth);
      // No product reads past the window, since what lies there may not be finite.
      const int skipped = min(own.first - of_block.first, window - depth);
      const layers::Column rays(view, of_block.first + skipped);
      const float factor = kInterpolates ? sqrtf(weight_unit / view.fdk_weight) : 1;
      local[i] = {factor * rays.offset(side, plane),
                  factor * layers::offset_step(view, side, plane),
                  factor * rays.side,
                  factor * rays.ahead,
                  factor * view.side_step,
                  factor * view.ahead_step,
                  of_block.first,
                  static_cast<unsigned short>(skipped),
                  static_cast<unsigned short>(depth)};
      width = max(width, window);
    }
    __syncwarp();
    const Lines lines{reinterpret_cast<const uint4*>(batch.ray_layers) + launch.ray_line(first, chunk, 0), count,
                      batch.rays.columns, batch.rays.columns, view_cells};
    width = __reduce_max_sync(kWholeWarp, width);
    const unsigned own_views = pinned(shared_address(local));
    pass_lines(
        ring, lines, width, [&](int view) { return local[view].first_column; },
        [&](int from, int end, unsigned address) {
#pragma unroll 1
          for (unsigned next = own_views + from * sizeof(LocalView); next < own_views + end * sizeof(LocalView);
               next += sizeof(LocalView), address += width * kCellBytes) {
            const LocalView own = shared_at<LocalView>(next);
            const auto add_round = [&](int further) {
              add_products(sums, address + (own.skipped + further) * kCellBytes, [&](int pair, unsigned(&weights)[4]) {
                kInterpolates ? own.interpolate(pair, further, weights) : own.make_weights(pair, further, weights);
              });
            };
            if (own.depth > 0) add_round(0);
#pragma unroll 1
            for (int further = kProductDepth; further < own.depth; further += kProductDepth) add_round(further);
          }
        });
  }

  if (side + fan_lane() / 4 >= strip.sides) return;
  const float unscale = weight_unit * inverse_power_of_two(batch.scale);
#pragma unroll
  for (int i = 0; i < kWarpPlanes; ++i) {
    if (plane + i >= strip.planes.end()) break;
    float2* pairs =
        reinterpret_cast<float2*>(batch.voxel_layers) + side + fan_lane() / 4 +
        launch.summed_line(group, plane + i - strip.planes.first, chunk * layers::kChunk / 2 + fan_lane() % 4);
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet, pairs += 4 * strip.pitch())
      *pairs = {unscale * sums[i / 2][octet][i % 2 * 2], unscale * sums[i / 2][octet][i % 2 * 2 + 1]};
  }
#endif
}

}  // namespace

void launch_tensor_fan_back(const LayerLaunch& launch) {
  const Batch& batch = launch.batch;
  const Strip& strip = batch.voxels.strip;
  const int blocks = ceil_div(strip.sides, kFanBlockSide) * ceil_div(strip.planes.count, kFanBlockSide);
  launch_with_shared(batch.interpolates ? fan_back_kernel<true> : fan_back_kernel<false>,
                     dim3(blocks, batch.backward_chunks(), batch.groups.count), kFanWarps, kRingBytes, launch);
}

}  // namespace tomobatch::gpu
