// Projection in float32 for any geometry and any card. A thread takes one ray or voxel in four slices.
#include "cuda/planar/float32/float_rows.cuh"
#include "cuda/runtime/calls.hpp"

namespace tomobatch::gpu {
namespace {

// A block has a square of rays or voxels, and one thread for each of them and each four lanes.
constexpr int kSide = 8;

__device__ void integrate(float (&sum)[4], const Launch& launch, const RayPath& path, bool by_rows) {
  const int quads = blockDim.x;
  const float4* volume = static_cast<const float4*>(launch.volume) + blockIdx.z * launch.cells() * quads + threadIdx.x;
  const int lines = by_rows ? launch.ny : launch.nx;
  const unsigned length = by_rows ? launch.nx : launch.ny;
  const Index along = Index{by_rows ? 1 : launch.nx} * quads;
  const Index across = Index{by_rows ? launch.nx : 1} * quads;
#pragma unroll 4
  for (int line = 0; line < lines; ++line, volume += across) {
    const float position = fmaf(line, path.slope, path.start);
    const float below = floorf(position);
    const int voxel = static_cast<int>(below);
    if (static_cast<unsigned>(voxel) < length) add_scaled(sum, 1 - (position - below), __ldg(volume + voxel * along));
    if (static_cast<unsigned>(voxel) + 1 < length)
      add_scaled(sum, position - below, __ldg(volume + (voxel + 1) * along));
  }
}

__global__ void forward_kernel(const Launch launch, const RayStep step, float* squares) {
  __shared__ float ray_squares[kSide * kSide][kFloatLanes];
  const int column = blockIdx.x * kSide + threadIdx.y;
  const int view_index = blockIdx.y * kSide + threadIdx.z;
  float* own_squares = &ray_squares[threadIdx.z * kSide + threadIdx.y][4 * threadIdx.x];
  for (int i = 0; i < 4; ++i) own_squares[i] = 0;

  if (column < launch.columns && view_index < launch.view_count) {
    const View view = launch.views[view_index];
    const RayPath path = view.path(column, view.crosses_rows(column));
    float sum[4] = {};
    integrate(sum, launch, path, view.crosses_rows(column));
    const Index ray = Index{launch.lines[view_index]} * launch.columns + column;
    const float gain = static_cast<float>(view.gain(column));
    for (int i = 0; i < 4; ++i) {
      const int slice = blockIdx.z * launch.lanes + 4 * threadIdx.x + i;
      if (slice >= launch.slices) continue;
      const float integral = sum[i] * path.length * launch.voxel_size / launch.scales[slice];
      if (step.integrals != nullptr) step.integrals[slice * launch.rays + ray] = integral;
      const RayStep::Input input = step.load(slice, ray);
      const float residual = RayStep::residual(input, integral) * launch.scales[slice];
      own_squares[i] = residual * residual;
      sum[i] = residual * input.weight * gain;
    }
    const Index row = blockIdx.z * launch.subset_rays() + Index{view_index} * launch.columns + column;
    static_cast<float4*>(launch.residual)[row * blockDim.x + threadIdx.x] = {sum[0], sum[1], sum[2], sum[3]};
  }

  __syncthreads();
  const int lane = (threadIdx.z * kSide + threadIdx.y) * blockDim.x + threadIdx.x;
  const int slice = blockIdx.z * launch.lanes + lane;
  if (lane < launch.lanes && slice < launch.slices) {
    float total = 0;
    for (const auto& ray : ray_squares) total += ray[lane];
    squares[(Index{slice} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] = total;
  }
}

template <Weighing kWeighing>
__global__ void backward_kernel(const Launch launch, const VoxelStep step) {
  // Views are shifted to the block in double, a few at a time, which keeps the float arithmetic precise.
  constexpr int kViewsAtOnce = kSide * kSide;
  __shared__ BasicView<float> views[kViewsAtOnce];
  __shared__ int origins[kViewsAtOnce];
  const int thread = (threadIdx.z * kSide + threadIdx.y) * blockDim.x + threadIdx.x;
  const int x = blockIdx.x * kSide + threadIdx.y;
  const int y = blockIdx.y * kSide + threadIdx.z;
  const bool inside = x < launch.nx && y < launch.ny;
  const float4* rays =
      static_cast<const float4*>(launch.residual) + blockIdx.z * launch.subset_rays() * blockDim.x + threadIdx.x;

  float sum[4] = {};
  for (int first = 0; first < launch.view_count; first += kViewsAtOnce) {
    const int count = min(kViewsAtOnce, launch.view_count - first);
    __syncthreads();
    if (thread < count) {
      const View view = launch.views[first + thread].from(blockIdx.x * kSide, blockIdx.y * kSide, 0);
      origins[thread] = static_cast<int>(fmin(fmax(view.column_of(0, 0), 0.0), 1.0 * launch.columns));
      views[thread] = view.from(0, 0, origins[thread]).rounded();
    }
    __syncthreads();
    for (int i = 0; inside && i < count; ++i) {
      const BasicView<float> view = views[i].from(threadIdx.y, threadIdx.z, 0);
      const Interval<float> shadow = view.shadow<kWeighing>(0, 0, 0, 0);
      const float4* row = rays + (Index{first + i} * launch.columns + origins[i]) * blockDim.x;
      const int last = __float2int_rd(fminf(shadow.high, launch.columns - 1 - origins[i]));
      for (int d = __float2int_ru(fmaxf(shadow.low, -origins[i])); d <= last; ++d) {
        const float weight =
            kWeighing == Weighing::interpolated
                ? fmaxf(0, 1 - fabsf(d - view.column_of(0, 0))) / (view.dc * view.dc)
                : fmaxf(0, view.half_width(kWeighing == Weighing::fan ? d : 0) - fabsf(fmaf(d, view.dc, view.c)));
        add_scaled(sum, weight, __ldg(row + Index{d} * blockDim.x));
      }
    }
  }
  if (!inside) return;

  const Index cell = Index{y} * launch.nx + x;
  for (int i = 0; i < 4; ++i) {
    const int slice = blockIdx.z * launch.lanes + 4 * threadIdx.x + i;
    if (slice >= launch.slices) continue;
    float& value = step.volume[slice * launch.cells() + cell];
    value = step.updated(slice, cell, value, sum[i] * launch.voxel_size / launch.scales[slice]);
    sum[i] = step.mask.keeps(slice, cell) ? value * launch.scales[slice] : 0;
  }
  if (kWeighing == Weighing::interpolated) return;
  static_cast<float4*>(launch.volume)[(blockIdx.z * launch.cells() + cell) * blockDim.x + threadIdx.x] = {
      sum[0], sum[1], sum[2], sum[3]};
}

dim3 grid_over(const Launch& launch, int width, int height) {
  return dim3(ceil_div(width, kSide), ceil_div(height, kSide), launch.groups());
}
dim3 threads_of(const Launch& launch) { return dim3(launch.lanes / 4, kSide, kSide); }

}  // namespace

int general_forward_blocks(const Launch& launch) {
  return ceil_div(launch.columns, kSide) * ceil_div(launch.view_count, kSide);
}

void general_forward(const Launch& launch, const RayStep& step, float* squares) {
  forward_kernel<<<grid_over(launch, launch.columns, launch.view_count), threads_of(launch), 0, launch.stream>>>(
      launch, step, squares);
  check_launch();
}

void general_backward(const Launch& launch, const VoxelStep& step) {
  const auto kernel = with_weighing(launch.weighing, [](auto kind) { return backward_kernel<decltype(kind)::value>; });
  kernel<<<grid_over(launch, launch.nx, launch.ny), threads_of(launch), 0, launch.stream>>>(launch, step);
  check_launch();
}

}  // namespace tomobatch::gpu
