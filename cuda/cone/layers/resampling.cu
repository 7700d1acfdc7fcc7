// The steps along z that make a fan's input, and the shear's transpose. All are bound by memory.
#include "cuda/cone/layers/launches.hpp"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {
namespace {

using layers::Batch;
using layers::CubicTaps;
using layers::kChunk;
using layers::Line;
using layers::Span;

constexpr int kOctet = 8;  // layers

/// Writes eight layers: one cell of halves, or one of floats in each of two lines.
template <bool kHalves>
__device__ void store_octet(float* cells, Index cell, int line_cells, const float (&values)[kOctet]) {
  if constexpr (kHalves) {
    const auto pair = [&](int i) { return bits_of(saturated_halves(values[i], values[i + 1])); };
    reinterpret_cast<uint4*>(cells)[cell] = {pair(0), pair(2), pair(4), pair(6)};
  } else {
    reinterpret_cast<float4*>(cells)[cell] = {values[0], values[1], values[2], values[3]};
    reinterpret_cast<float4*>(cells)[cell + line_cells] = {values[4], values[5], values[6], values[7]};
  }
}

// A thread takes every 32nd of these sides, which share their weights.
constexpr int kShearEach = 4;
constexpr int kShearSides = 32 * kShearEach;
static_assert(kShearSides <= layers::kLongLine);

/// A warp makes one octet. Blocks that run together take the same voxels for different groups.
template <bool kHalves>
__global__ void __launch_bounds__(32 * kChunk / kOctet, 3) shear_kernel(const __grid_constant__ LayerLaunch launch) {
  const Batch& batch = launch.batch;
  const layers::StripVoxels& voxels = batch.voxels;
  const int group = blockIdx.x % batch.groups.count;
  // The last block overlaps its neighbour, and so reads nothing past a long line.
  const int side =
      max(0, min(static_cast<int>(blockIdx.x / batch.groups.count) * kShearSides, voxels.strip.sides - kShearSides)) +
      threadIdx.x;
  const int plane = voxels.strip.planes.first + blockIdx.y;
  const int first = batch.layers.first + blockIdx.z * layers::kChunkStep + threadIdx.y * kOctet;
  const Line heights = batch.of_strip().heights(batch.all_groups[batch.groups.first + group], plane);
  const float* lines = voxels.line(plane, voxels.slices.first) + side;
  const int pitch = voxels.strip.pitch();

  // Mostly each layer starts one slice after the last, and then they share what they load.
  const int lowest = CubicTaps(heights.at(first)).first;
  bool is_even = voxels.slices.has(lowest) && voxels.slices.has(lowest + kOctet + 2);
#pragma unroll
  for (int layer = 1; layer < kOctet; ++layer)
    is_even = is_even && CubicTaps(heights.at(first + layer)).first == lowest + layer;

  float values[kShearEach][kOctet];
  if (is_even) {
    float loaded[kOctet + 3][kShearEach];
    const float* line = lines + (lowest - voxels.slices.first) * voxels.slice_step;
#pragma unroll
    for (int slice = 0; slice < kOctet + 3; ++slice, line += voxels.slice_step) {
#pragma unroll
      for (int i = 0; i < kShearEach; ++i) loaded[slice][i] = __ldg(line + 32 * i);
    }
#pragma unroll
    for (int layer = 0; layer < kOctet; ++layer) {
      const CubicTaps taps(heights.at(first + layer));
#pragma unroll
      for (int i = 0; i < kShearEach; ++i)
        values[i][layer] = batch.scale * taps.sum([&](int tap) { return loaded[layer + tap][i]; });
    }
  } else {
#pragma unroll
    for (int layer = 0; layer < kOctet; ++layer) {
      const CubicTaps taps(heights.at(first + layer));
#pragma unroll
      for (int i = 0; i < kShearEach; ++i) {
        values[i][layer] = batch.scale * taps.sum([&](int tap) {
          return voxels.slices.has(taps.first + tap)
                     ? __ldg(lines + (taps.first + tap - voxels.slices.first) * voxels.slice_step + 32 * i)
                     : 0;
        });
      }
    }
  }
  const Index cell = launch.sheared_line(group, blockIdx.z, blockIdx.y, threadIdx.y * (kHalves ? 1 : 2)) + side;
#pragma unroll
  for (int i = 0; i < kShearEach; ++i) {
    if (side + 32 * i < voxels.strip.sides) store_octet<kHalves>(batch.voxel_layers, cell + 32 * i, pitch, values[i]);
  }
}

constexpr int kUnshearEach = 8;
constexpr int kUnshearSides = 32 * kUnshearEach;
constexpr int kUnshearSlices = 8;
static_assert(2 * kUnshearSides <= layers::kSlack);

/// A warp takes one slice. Three pairs of layers hold a voxel's five, wherever those start.
__global__ void __launch_bounds__(32 * kUnshearSlices)
    shear_back_kernel(const __grid_constant__ LayerLaunch launch, bool starts) {
  const Batch& batch = launch.batch;
  const layers::StripVoxels& voxels = batch.voxels;
  const int side = blockIdx.x * kUnshearSides + threadIdx.x;
  const int slice = voxels.slices.first + blockIdx.z * kUnshearSlices + threadIdx.y;
  const int plane = voxels.strip.planes.first + blockIdx.y;
  if (slice >= voxels.slices.end() || batch.is_finished(slice)) return;
  float* own = voxels.line(plane, slice) + side;
  float sums[kUnshearEach];
#pragma unroll
  for (int i = 0; i < kUnshearEach; ++i)
    sums[i] = !starts && batch.weights == nullptr && side + 32 * i < voxels.strip.sides ? own[32 * i] : 0;

  for (int group = 0; group < batch.groups.count; ++group) {
    const Line heights = batch.of_strip().heights(batch.all_groups[batch.groups.first + group], plane);
    const layers::VoxelTaps taps(heights, slice, batch.interpolates);
    const int first = taps.first() & ~1;
#pragma unroll
    for (int pair = 0; pair < 3; ++pair) {
      const int layer = first + 2 * pair;
      const float low = batch.layers.has(layer) ? taps.weight(layer) : 0;
      const float high = batch.layers.has(layer + 1) ? taps.weight(layer + 1) : 0;
      const int place = batch.layers.has(layer) ? (layer - batch.layers.first) / 2 : 0;
      const float2* line =
          reinterpret_cast<const float2*>(batch.voxel_layers) + launch.summed_line(group, blockIdx.y, place) + side;
#pragma unroll
      for (int i = 0; i < kUnshearEach; ++i) {
        const float2 values = __ldg(line + 32 * i);
        sums[i] = fmaf(high, values.y, fmaf(low, values.x, sums[i]));
      }
    }
  }
  if (batch.weights != nullptr) {
    const float* weights = batch.weights + (own - voxels.values);
#pragma unroll
    for (int i = 0; i < kUnshearEach; ++i)
      sums[i] = side + 32 * i < voxels.strip.sides ? fmaf(__ldg(weights + 32 * i), sums[i], own[32 * i]) : 0;
  }
#pragma unroll
  for (int i = 0; i < kUnshearEach; ++i) {
    if (side + 32 * i < voxels.strip.sides) own[32 * i] = sums[i];
  }
}

constexpr int kRowsColumns = 128;

template <bool kHalves, class LayerAt>
__device__ void store_column(const LayerLaunch& launch, int view, int column, LayerAt layer_at) {
#pragma unroll 2
  for (int octet = 0; octet < kChunk / kOctet; ++octet) {
    float values[kOctet];
#pragma unroll
    for (int i = 0; i < kOctet; ++i) values[i] = layer_at(octet * kOctet + i);
    store_octet<kHalves>(launch.batch.ray_layers, launch.ray_line(view, blockIdx.y, octet * (kHalves ? 1 : 2)) + column,
                         launch.batch.rays.columns, values);
  }
}

/// A thread spreads one column's rows over one chunk, in shared memory that no other thread touches.
template <bool kHalves>
__global__ void __launch_bounds__(kRowsColumns) spread_rows_kernel(const __grid_constant__ LayerLaunch launch) {
  constexpr int kInFlight = 12;
  __shared__ float sums[3 + kChunk + 3][kRowsColumns];
  const Batch& batch = launch.batch;
  const int view = batch.views.first + blockIdx.z;
  const int column = blockIdx.x * kRowsColumns + threadIdx.x;
  const Span firsts{batch.layers.first + static_cast<int>(blockIdx.y) * kChunk - 3, kChunk + 3};
  const Line positions = batch.of_strip().of_rows(batch.all_views[view], min(column, batch.rays.columns - 1));
  const Span rows = positions.between(firsts.first + 1, firsts.end() + 1, batch.rays.rows);
  // The warp goes through the same rows, so that its loads lie together.
  int first_row = rows.first;
  for (int other = 1; other < 32; other *= 2) first_row = min(first_row, __shfl_xor_sync(kWholeWarp, first_row, other));
  if (column >= batch.rays.columns) return;
#pragma unroll
  for (int layer = 3; layer < 3 + kChunk; ++layer) sums[layer][threadIdx.x] = 0;

  const float* rays = batch.rays.column(view, column) + (first_row - batch.rays.rows.first) * batch.rays.row_stride;
  for (int row = first_row; row < rows.end(); row += kInFlight) {
    float values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, rays += batch.rays.row_stride)
      values[i] = row + i < rows.end() ? __ldg(rays) : 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const CubicTaps taps(positions.at(row + i));
      if (!firsts.has(taps.first)) continue;
      float* own = &sums[taps.first - firsts.first][threadIdx.x];
#pragma unroll
      for (int tap = 0; tap < 4; ++tap)
        own[tap * kRowsColumns] = fmaf(taps.weights[tap], values[i], own[tap * kRowsColumns]);
    }
  }
  store_column<kHalves>(launch, view, column, [&](int layer) { return sums[3 + layer][threadIdx.x] * batch.scale; });
}

/// Whether a column passes the strip so far to one side that no voxel interpolates from it.
__device__ bool misses_strip(const LayerView& view, int column, const layers::Strip& strip) {
  Interval<float> columns{INFINITY, -INFINITY};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const float own = layers::column_at(view, corner % 2 * (strip.sides - 1),
                                        corner < 2 ? strip.planes.first : strip.planes.end() - 1);
    columns = {fminf(columns.low, own), fmaxf(columns.high, own)};
  }
  return column < columns.low - 2 || column > columns.high + 2;
}

template <bool kHalves>
__global__ void __launch_bounds__(kRowsColumns) interpolate_rows_kernel(const __grid_constant__ LayerLaunch launch) {
  const Batch& batch = launch.batch;
  const int view = batch.views.first + blockIdx.z;
  const int column = blockIdx.x * kRowsColumns + threadIdx.x;
  if (column >= batch.rays.columns) return;
  const LayerView own = batch.all_views[view];
  if (misses_strip(own, column, batch.voxels.strip))
    return store_column<kHalves>(launch, view, column, [](int) { return 0.0F; });
  const Line rows = batch.of_strip().of_rows(own, column).inverse();
  const int first = batch.layers.first + blockIdx.y * kChunk;
  const int stride = batch.rays.row_stride;
  const float* rays = batch.rays.column(view, column) - batch.rays.rows.first * Index{stride};
  // Most chunks have all their rows, and need no test for each.
  if (batch.rays.rows.has(CubicTaps(rows.at(first)).first) &&
      batch.rays.rows.has(CubicTaps(rows.at(first + kChunk - 1)).first + 3)) {
    return store_column<kHalves>(launch, view, column, [&](int layer) {
      const CubicTaps taps(rows.at(first + layer));
      const float* taken = rays + Index{taps.first} * stride;
      return batch.scale * taps.sum([&](int tap) { return __ldg(taken + tap * stride); });
    });
  }
  store_column<kHalves>(launch, view, column, [&](int layer) {
    return batch.scale * layers::interpolated_rows(rows, first + layer, batch.rays.rows,
                                                   [&](int row) { return __ldg(rays + Index{row} * stride); });
  });
}

}  // namespace

void launch_shear(const LayerLaunch& launch) {
  const Batch& batch = launch.batch;
  const layers::Strip& strip = batch.voxels.strip;
  const dim3 grid(batch.groups.count * ceil_div(strip.sides, kShearSides), strip.planes.count, batch.forward_chunks());
  const auto kernel = launch.in_halves ? shear_kernel<true> : shear_kernel<false>;
  kernel<<<grid, dim3(32, kChunk / kOctet), 0, launch.stream>>>(launch);
  check_launch();
}

void launch_shear_back(const LayerLaunch& launch, bool starts) {
  const layers::StripVoxels& voxels = launch.batch.voxels;
  const dim3 grid(ceil_div(voxels.strip.sides, kUnshearSides), voxels.strip.planes.count,
                  ceil_div(voxels.slices.count, kUnshearSlices));
  shear_back_kernel<<<grid, dim3(32, kUnshearSlices), 0, launch.stream>>>(launch, starts);
  check_launch();
}

void launch_rows_back(const LayerLaunch& launch) {
  const Batch& batch = launch.batch;
  const dim3 grid(ceil_div(batch.rays.columns, kRowsColumns), batch.backward_chunks(), batch.views.count);
  const auto kernel = batch.interpolates
                          ? (launch.in_halves ? interpolate_rows_kernel<true> : interpolate_rows_kernel<false>)
                          : (launch.in_halves ? spread_rows_kernel<true> : spread_rows_kernel<false>);
  kernel<<<grid, kRowsColumns, 0, launch.stream>>>(launch);
  check_launch();
}

}  // namespace tomobatch::gpu
