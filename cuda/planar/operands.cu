// Brings slabs into the projectors' interleaved operands, and their sums of squares back out.
#include "backend/half_range.hpp"
#include "cuda/planar/projection_kernels.hpp"
#include "cuda/runtime/block_reduce.cuh"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {
namespace {

constexpr int kAtOnce = 16;  // lanes of a thread: whole sectors, where a row has them
constexpr int kBlockRows = 64;

/// One cell of a field in the thread's lanes. Those after the last slice repeat it, so that no load is behind a branch.
struct Lanes {
  float of[kAtOnce];

  __device__ Lanes(const Launch& launch, const Field& field, Index cell) {
    if (field.slice_stride == 0) {
      const float value = field.at(0, cell);
#pragma unroll
      for (float& own : of) own = value;
      return;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      of[i] = load_constant(field.values + min(first_slice(launch) + i, launch.slices - 1) * field.slice_stride + cell);
  }

  __device__ static int first_slice(const Launch& launch) { return blockIdx.y * launch.lanes + threadIdx.y * kAtOnce; }
};

/// Writes the thread's lanes of one row; `value_of(i)` gives them unscaled.
template <class Source>
__device__ void store_lanes(const Launch& launch, void* operand, Index row, Source value_of) {
  const int lane = threadIdx.y * kAtOnce;
  const Lanes scales(launch, {launch.scales, 1}, 0);
  float values[kAtOnce];
#pragma unroll
  for (int i = 0; i < kAtOnce; ++i)
    values[i] = Lanes::first_slice(launch) + i < launch.slices ? value_of(i) * scales.of[i] : 0;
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
  const Index cell = Index{blockIdx.x} * kBlockRows + threadIdx.x;
  if (cell >= launch.cells()) return;
  const Lanes values(launch, volume, cell);
  const Lanes kept(launch, mask, cell);
  store_lanes(launch, launch.volume, blockIdx.y * launch.cells() + cell,
              [&](int i) { return kept.of[i] != 0 ? values.of[i] : 0; });
}

__global__ void load_rays_kernel(const Launch launch, const Field rays, const Field measured) {
  const Index row = Index{blockIdx.x} * kBlockRows + threadIdx.x;
  if (row >= launch.subset_rays()) return;
  const Index view = row / launch.columns;
  const Index column = row % launch.columns;
  const Index ray = Index{launch.lines[view]} * launch.columns + column;
  const Lanes values(launch, rays, ray);
  const Lanes known(launch, measured, ray);
  const float gain = launch.interpolates() ? 1 : static_cast<float>(launch.views[view].gain(column));
  store_lanes(launch, launch.residual, blockIdx.y * launch.subset_rays() + row,
              [&](int i) { return is_finite(known.of[i]) ? values.of[i] * gain : 0; });
}

__global__ void sum_squares_kernel(const float* squares, int count, const float* scales, double* sums) {
  double sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += squares[Index{blockIdx.x} * count + i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum / scales[blockIdx.x] / scales[blockIdx.x];
}

dim3 grid_over(const Launch& launch, Index rows) { return dim3(ceil_div<Index>(rows, kBlockRows), launch.groups()); }
dim3 block_of(const Launch& launch) { return dim3(kBlockRows, ceil_div(launch.lanes, kAtOnce)); }

}  // namespace

void find_scales(const Launch& launch, const SlabView& input, float gain, float* scales) {
  // Float32 needs no scale, and passes on what is not finite by itself.
  const int scaled = launch.precision == Precision::mixed ? launch.slices : 0;
  find_scales_kernel<<<launch.groups() * launch.lanes, kScaleThreads, 0, launch.stream>>>(
      input.values, input.extent.cells(), scaled, gain, scales);
  check_launch();
}

void load_volume_operand(const Launch& launch, Field volume, Field mask) {
  load_volume_kernel<<<grid_over(launch, launch.cells()), block_of(launch), 0, launch.stream>>>(launch, volume, mask);
  check_launch();
}

void load_ray_operand(const Launch& launch, Field rays, Field measured) {
  load_rays_kernel<<<grid_over(launch, launch.subset_rays()), block_of(launch), 0, launch.stream>>>(launch, rays,
                                                                                                    measured);
  check_launch();
}

void sum_squares(const Launch& launch, const float* squares, int block_count, double* sums) {
  sum_squares_kernel<<<launch.slices, kThreads, 0, launch.stream>>>(squares, block_count, launch.scales, sums);
  check_launch();
}

}  // namespace tomobatch::gpu
