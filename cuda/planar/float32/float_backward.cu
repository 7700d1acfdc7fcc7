// Back projection in float32, from shared memory; tile_plan.hpp explains the tiles.
#include "cuda/planar/float32/float_rows.cuh"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {
namespace {

constexpr int kRowBytes = row_bytes(2 * kFloatLanes);

#if TOMOBATCH_TENSOR_CORES
/// A view as seen from the block's first voxel and from the first column of its window, in the weights' unit.
struct alignas(16) Window {
  float a, b, c, dc;
  float last_column;  // that is on the detector; negative if none is
  // da and db. For Weighing::parallel, the columns for a unit of v, and how far a quad's shadow reaches from its
  // middle.
  float da_or_columns, db_or_reach;
};

/// One thread's work: 16 slices of 2 x 2 voxels. These meet three or four columns, which are each loaded once.
template <Weighing kWeighing>
class VoxelQuad {
 public:
  __device__ void add_view(const Window window, unsigned rows) {
    const BasicView<float> view{
        window.a, window.b, window.c, kFan ? window.da_or_columns : 0, kFan ? window.db_or_reach : 0, window.dc};
    const float x = own_x();
    const float y = own_y();
    const float offset = view.offset(x, y);
    const float middle = fmaf(0.5F, view.a + view.b, offset) * window.da_or_columns;
    const Interval<float> shadow = kFan ? view.shadow<kWeighing>(x, y, x + 1, y + 1)
                                        : Interval<float>{middle - window.db_or_reach, middle + window.db_or_reach};
    const float last = fminf(ceilf(shadow.high) - 1, window.last_column);
    float column = fmaxf(floorf(shadow.low) + 1, 0);
    const float step = kFan ? view.step(x, y) : view.dc;
    rows += first_lane() * 4 + static_cast<int>(column) * kRowBytes;
    float positions[4];
    float heights[4];
#pragma unroll
    for (int voxel = 0; voxel < 4; ++voxel) {
      const float per_step = 1 / view.step(x + voxel % 2, y + voxel / 2);
      positions[voxel] = -view.offset(x + voxel % 2, y + voxel / 2) * per_step;
      heights[voxel] = per_step * per_step;
    }
#pragma unroll 1
    for (; column <= last; ++column, rows += kRowBytes) {
      const float along_x = kFan ? view.normal_x(column) : view.a;
      const float along_y = kFan ? view.normal_y(column) : view.b;
      const float width = fmaxf(fabsf(along_x), fabsf(along_y));
      const float v = fmaf(column, step, offset);
      const float distances[4] = {v, v + along_x, v + along_y, v + along_x + along_y};
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const float4 values = shared_at<float4>(rows + 16 * part);
#pragma unroll
        for (int voxel = 0; voxel < 4; ++voxel) {
          const float weight = kWeighing == Weighing::interpolated
                                   ? heights[voxel] * __saturatef(1 - fabsf(column - positions[voxel]))
                                   : __saturatef(width - fabsf(distances[voxel]));
          add_scaled(sums_[voxel][part], weight, values);
        }
      }
    }
  }

  __device__ void finish(const Launch& launch, const VoxelStep& step, float unit) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int lane = first_lane() + 4 * part;
      const int first_slice = blockIdx.z * launch.lanes + lane;
      if (lane >= launch.lanes) continue;
      const auto cell_of = [&](int voxel) {
        const int x = blockIdx.x * kFloatBlockSide + own_x() + voxel % 2;
        const int y = blockIdx.y * kFloatBlockSide + own_y() + voxel / 2;
        return x < launch.nx && y < launch.ny ? y * launch.nx + x : -1;
      };
      float values[4][4];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const bool exists = cell_of(i / 4) >= 0 && first_slice + i % 4 < launch.slices;
        values[i / 4][i % 4] = exists ? step.volume[(first_slice + i % 4) * launch.cells() + cell_of(i / 4)] : 0;
      }
#pragma unroll
      for (int voxel = 0; voxel < 4; ++voxel) {
        const int cell = cell_of(voxel);
        if (cell < 0) continue;
        float operand[4] = {};
#pragma unroll
        for (int k = 0; k < 4 && first_slice + k < launch.slices; ++k) {
          const VoxelStep::Input input = step.load(first_slice + k, cell);
          const float scale = load_constant(launch.scales + first_slice + k);
          const float value =
              input.updated(values[voxel][k], sums_[voxel][part][k] * unit * inverse_power_of_two(scale));
          step.volume[(first_slice + k) * launch.cells() + cell] = value;
          operand[k] = input.is_kept ? value * scale : 0;
        }
        if (kWeighing == Weighing::interpolated) continue;
        static_cast<float4*>(launch.volume)[((blockIdx.z * launch.cells() + cell) * launch.lanes + lane) / 4] = {
            operand[0], operand[1], operand[2], operand[3]};
      }
    }
  }

 private:
  static constexpr bool kFan = kWeighing != Weighing::parallel;

  // Eight threads, whose loads go together, have 4 x 4 voxels. Their rows then lie in different banks.
  __device__ static int first_lane() { return threadIdx.x % 2 * 16; }
  __device__ static int own_x() { return (threadIdx.x & 2) + (threadIdx.x & 8) / 2 + threadIdx.x / 32 % 4 * 8; }
  __device__ static int own_y() { return (threadIdx.x & 4) / 2 + (threadIdx.x & 16) / 4 + threadIdx.x / 128 * 8; }

  float sums_[4][4][4] = {};
};

/// Starts to copy the columns of one view that the block's voxels meet, with the whole warp.
template <Weighing kWeighing>
__device__ Window load_view(const Launch& launch, const FloatSlots& shape, int index, unsigned to) {
  const View view = launch.views[index].from(blockIdx.x * kFloatBlockSide, blockIdx.y * kFloatBlockSide, 0);
  const Interval<float> shadow = view.rounded().shadow<kWeighing>(0, 0, kFloatBlockSide - 1, kFloatBlockSide - 1);
  const int first = __float2int_rd(fminf(fmaxf(shadow.low - kWindowMargin, -1), launch.columns)) + 1;
  const int last =
      __float2int_rd(fminf(shadow.high + kWindowMargin, min(launch.columns, first + shape.window_rows) - 1));
  const Index view_start = blockIdx.z * launch.subset_rays() + Index{index} * launch.columns;
  copy_float_rows<kRowBytes>(launch, to, static_cast<const float*>(launch.residual) + view_start * launch.lanes,
                             launch.lanes, first, last, launch.columns);
  const BasicView<float> local = view.from(0, 0, first).rounded();
  constexpr bool kFan = kWeighing != Weighing::parallel;
  const float scale = inverse_power_of_two(shape.weight_unit);
  const Interval<float> quad = local.shadow<Weighing::parallel>(0, 0, 1, 1);
  return {local.a * scale,
          local.b * scale,
          local.c * scale,
          local.dc * scale,
          static_cast<float>(last - first),
          kFan ? local.da * scale : -shape.weight_unit / local.dc,
          kFan ? local.db * scale : 0.5F * (quad.high - quad.low)};
}
#endif

template <Weighing kWeighing>
__global__ void __launch_bounds__(32 * kFloatBackwardWarps, 1)
    backward_kernel(const __grid_constant__ Launch launch, const __grid_constant__ FloatSlots shape,
                    const __grid_constant__ VoxelStep step) {
#if TOMOBATCH_TENSOR_CORES
  extern __shared__ int4 slots[];
  __shared__ Window windows[2][kFloatBackwardWarps];
  const int warp = warp_uniform(threadIdx.x / 32);
  const auto rows_of = [&](int slot, int index) {
    return shared_address(slots) + (slot * shape.views + index) * shape.window_rows * kRowBytes;
  };
  VoxelQuad<kWeighing> quad;
  for (int first = -shape.views, slot = 0; first < launch.view_count; first += shape.views, slot ^= 1) {
    if (const int view = first + shape.views + warp; warp < shape.views && view < launch.view_count) {
      const Window window = load_view<kWeighing>(launch, shape, view, rows_of(slot ^ 1, warp));
      if (threadIdx.x % 32 == 0) windows[slot ^ 1][warp] = window;
    }
    const int count = first < 0 ? 0 : min(shape.views, launch.view_count - first);
#pragma unroll 1
    for (int i = 0; i < count; ++i) quad.add_view(windows[slot][i], rows_of(slot, i));
    await_copies();
  }
  quad.finish(launch, step, shape.weight_unit * launch.voxel_size);
#endif
}

}  // namespace

void float_backward(const Launch& launch, const FloatSlots& slots, const VoxelStep& step) {
  const dim3 grid(ceil_div(launch.nx, kFloatBlockSide), ceil_div(launch.ny, kFloatBlockSide), launch.groups());
  launch_with_shared(with_weighing(launch.weighing, [](auto kind) { return backward_kernel<decltype(kind)::value>; }),
                     grid, kFloatBackwardWarps, 2 * slots.views * slots.window_rows * kRowBytes, launch, slots, step);
}

}  // namespace tomobatch::gpu
