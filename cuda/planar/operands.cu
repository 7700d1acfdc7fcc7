// Brings slabs into the projectors' interleaved operands, and their sums of squares back out.
#include "backend/half_range.hpp"
#include "cuda/planar/projection_kernels.hpp"
#include "cuda/runtime/block_reduce.cuh"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {
namespace {

/// Writes all lanes of one row; `value_of(slice)` gives them unscaled.
template <class Source>
__device__ void store_row(const Launch& launch, void* operand, Index row, Source value_of) {
  // Whole sectors at a time, where a row has them.
  constexpr int kAtOnce = 16;
  for (int lane = 0; lane < launch.lanes; lane += kAtOnce) {
    float values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int slice = blockIdx.y * launch.lanes + lane + i;
      values[i] =
          lane + i < launch.lanes && slice < launch.slices ? value_of(slice) * load_constant(launch.scales + slice) : 0;
    }
    const Index first = row * launch.lanes + lane;
    const auto pair = [&](int i) { return bits_of(saturated_halves(values[i], values[i + 1])); };
#pragma unroll
    for (int i = 0; i < kAtOnce; i += 4) {
      if (launch.precision == Precision::float32 && lane + i < launch.lanes)
        static_cast<float4*>(operand)[(first + i) / 4] = {values[i], values[i + 1], values[i + 2], values[i + 3]};
      if (launch.precision == Precision::mixed && i % 8 == 0)
        static_cast<uint4*>(operand)[(first + i) / 8] = {pair(i), pair(i + 2), pair(i + 4), pair(i + 6)};
    }
  }
}

constexpr int kScaleThreads = 1024;

/// A block for each slice is quick beside any projection, and needs no second launch.
__global__ void __launch_bounds__(kScaleThreads)
    find_scales_kernel(const float* __restrict__ input, Index cells, int slices, float gain, float* scales) {
  unsigned largest = 0;  // as bits, among which NaN is above infinity
  if (blockIdx.x < slices) {
#pragma unroll 16
    for (Index cell = threadIdx.x; cell < cells; cell += kScaleThreads)
      largest = max(largest, __float_as_uint(input[blockIdx.x * cells + cell]) & 0x7FFFFFFFU);
  }
  const float magnitude =
      __uint_as_float(block_reduce<kScaleThreads>(largest, [](unsigned a, unsigned b) { return max(a, b); }));
  if (threadIdx.x == 0) scales[blockIdx.x] = is_finite(magnitude) ? scale_for(gain * magnitude) : kSpoilingScale;
}

__global__ void load_volume_kernel(const Launch launch, const Field volume, const Field mask) {
  const Index cell = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (cell >= launch.cells()) return;
  store_row(launch, launch.volume, blockIdx.y * launch.cells() + cell,
            [&](int slice) { return mask.keeps(slice, cell) ? volume.at(slice, cell) : 0; });
}

__global__ void load_rays_kernel(const Launch launch, const Field rays, const Field measured) {
  const Index row = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (row >= launch.subset_rays()) return;
  const Index view = row / launch.columns;
  const Index column = row % launch.columns;
  const float gain = launch.interpolates() ? 1 : static_cast<float>(launch.views[view].gain(column));
  const Index ray = Index{launch.lines[view]} * launch.columns + column;
  store_row(launch, launch.residual, blockIdx.y * launch.subset_rays() + row,
            [&](int slice) { return is_finite(measured.at(slice, ray)) ? rays.at(slice, ray) * gain : 0; });
}

__global__ void sum_squares_kernel(const float* squares, int count, const float* scales, double* sums) {
  double sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += squares[Index{blockIdx.x} * count + i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum / scales[blockIdx.x] / scales[blockIdx.x];
}

dim3 grid_over(const Launch& launch, Index rows) { return dim3(ceil_div<Index>(rows, kThreads), launch.groups()); }

}  // namespace

void find_scales(const Launch& launch, const SlabView& input, float gain, float* scales) {
  // Float32 needs no scale, and passes on what is not finite by itself.
  const int scaled = launch.precision == Precision::mixed ? launch.slices : 0;
  find_scales_kernel<<<launch.groups() * launch.lanes, kScaleThreads, 0, launch.stream>>>(
      input.values, input.extent.cells(), scaled, gain, scales);
  check_launch();
}

void load_volume_operand(const Launch& launch, Field volume, Field mask) {
  load_volume_kernel<<<grid_over(launch, launch.cells()), kThreads, 0, launch.stream>>>(launch, volume, mask);
  check_launch();
}

void load_ray_operand(const Launch& launch, Field rays, Field measured) {
  load_rays_kernel<<<grid_over(launch, launch.subset_rays()), kThreads, 0, launch.stream>>>(launch, rays, measured);
  check_launch();
}

void sum_squares(const Launch& launch, const float* squares, int block_count, double* sums) {
  sum_squares_kernel<<<launch.slices, kThreads, 0, launch.stream>>>(squares, block_count, launch.scales, sums);
  check_launch();
}

}  // namespace tomobatch::gpu
