#include "cuda/planar/one_slice/one_slice_kernels.hpp"
#include "cuda/runtime/block_reduce.cuh"
#include "cuda/runtime/calls.hpp"
#include "cuda/runtime/quick_floor.cuh"

namespace tomobatch::gpu {
namespace {

constexpr int kForwardThreads = kOneSliceBlockColumns * kOneSliceBlockViews;
constexpr int kSide = 32;    // of a block of voxels
constexpr int kRowStep = 4;  // between the voxels of a thread
constexpr int kBackwardThreads = kSide * kRowStep;

/// A thread's rows of the block. A small grid is shared out further, along z of the launch, or most of the card would
/// idle. That changes no bits.
template <int kPerThread>
__device__ int row_of(int i) {
  return (kPerThread * kRowStep == kSide ? i : blockIdx.z * kPerThread + i) * kRowStep;
}

__device__ void store_voxel(const OneSliceLaunch& launch, int x, int y, float value) {
  launch.rows.values[Index{y} * launch.rows.pitch() + x + 1] = value;
  launch.grid_columns.values[Index{x} * launch.grid_columns.pitch() + y + 1] = value;
}

/// For a whole warp, whose rays start on one line so that their loads lie together.
__device__ float sum_ray(const RayPath& path, const OneSliceLines& lines) {
  constexpr int kAtOnce = OneSliceLines::kAtOnce;
  // Positions run from 0 on the zero before a line to 1 on the one behind it, since clamping to these is free.
  const float span = lines.length + 1;
  const float start = (path.start + 1) / span;
  const float slope = path.slope / span;
  const float per_slope = 1 / (fabsf(slope) < 1e-20F ? 1e-20F : slope);
  const float enters = fminf(-start * per_slope, (1 - start) * per_slope) - 1;
  const float leaves = fmaxf(-start * per_slope, (1 - start) * per_slope) + 2;
  int first = static_cast<int>(fminf(fmaxf(enters, 0), lines.count));
  const int end = static_cast<int>(fminf(fmaxf(leaves, 0), lines.count));
  for (int other = 1; other < 32; other *= 2) first = min(first, __shfl_xor_sync(~0U, first, other));
  first -= first % kAtOnce;

  float sum = 0;
  const float* cells = lines.values + Index{first} * lines.pitch() - kFloorShiftBits;
  for (int line = first; line < end; line += kAtOnce, cells += kAtOnce * lines.pitch()) {
    asm("" : "+l"(cells));  // or the compiler would add the offsets anew for each line
    const float base = fmaf(line, slope, start);
    float part = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float position = __saturatef(fmaf(i, slope, base));
      const float shift = kFloorShift + i * lines.pitch();
      const float shifted = __fmaf_rd(position, span, shift);
      const float* cell = cells + __float_as_int(shifted);
      const float low = __ldg(cell);
      part = fmaf(fmaf(position, span, shift - shifted), __ldg(cell + 1) - low, part + low);
    }
    sum += part;
  }
  return sum;
}

__global__ void __launch_bounds__(kForwardThreads)
    forward_kernel(const __grid_constant__ OneSliceLaunch launch, const __grid_constant__ RayStep step,
                   double* squares) {
  // A warp has 16 columns of two views, which mostly read one line of the cache.
  const int blocks_across = ceil_div(launch.columns, kOneSliceBlockColumns);
  const int column = blockIdx.x % blocks_across * kOneSliceBlockColumns + threadIdx.x % 16 + threadIdx.x / 32 % 2 * 16;
  const int index = blockIdx.x / blocks_across * kOneSliceBlockViews + threadIdx.x / 16 % 2 + threadIdx.x / 64 * 2;
  const View& view = launch.views[min(index, launch.view_count - 1)];
  const int nearest = min(column, launch.columns - 1);
  const bool by_rows = view.crosses_rows(nearest);
  const RayPath path = view.path(nearest, by_rows);
  const float sum = sum_ray(path, by_rows ? launch.rows : launch.grid_columns);

  double square = 0;
  if (index < launch.view_count && column < launch.columns) {
    const Index ray = Index{launch.lines[index]} * launch.columns + column;
    const float integral = sum * path.length * launch.voxel_size;
    if (step.integrals != nullptr) step.integrals[ray] = integral;
    const RayStep::Input input = step.load(0, ray);
    const float residual = RayStep::residual(input, integral);
    launch.view_start(index)[column] = residual * input.weight * view.rounded().gain(column);
    square = static_cast<double>(residual) * residual;
  }
  square = block_sum<kForwardThreads>(square);
  if (threadIdx.x == 0) squares[blockIdx.x] = square;
}

/// A view as seen from a block's first voxel and from a column near it, for voxels that meet two columns.
struct alignas(16) TwoTaps {
  float per_x, per_y, column;
  float step;
  float width;
  const float* cells;

  __device__ static TwoTaps of(const OneSliceLaunch& launch, int index, const View& view) {
    // A block that lies further out sees nothing but the border from there.
    const double middle = view.column_of(0.5 * (kSide - 1), 0.5 * (kSide - 1));
    const double inside = fmin(fmax(middle, -0.5 * kOneSliceBorder), launch.columns - 1 + 0.5 * kOneSliceBorder);
    const int origin = static_cast<int>(inside);
    return {static_cast<float>(-view.a / view.dc),
            static_cast<float>(-view.b / view.dc),
            static_cast<float>(view.column_of(0, 0) + (inside - middle) - origin),
            static_cast<float>(view.dc),
            static_cast<float>(view.half_width(0)),
            launch.view_start(index) + origin - kFloorShiftBits};
  }

  template <int kPerThread>
  __device__ void add(float (&sums)[kPerThread], float x, float y) const {
    const float base = fmaf(x, per_x, fmaf(y, per_y, column));
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const auto [cell, share] = quick_floor(fmaf(row_of<kPerThread>(i), per_y, base));
      sums[i] = fmaf(__saturatef(fmaf(share, step, width)), __ldg(cells + cell), sums[i]);
      sums[i] = fmaf(__saturatef(fmaf(share, -step, width + step)), __ldg(cells + cell + 1), sums[i]);
    }
  }
};

/// The same for any other voxels.
struct alignas(16) AnyTaps {
  BasicView<float> view;
  float widest;
  float first_column, last_column;
  const float* cells;

  __device__ static AnyTaps of(const OneSliceLaunch& launch, int index, const View& view) {
    const int origin = static_cast<int>(fmin(fmax(view.column_of(0, 0), 0.0), 1.0 * launch.columns));
    return {view.from(0, 0, origin).rounded(),
            static_cast<float>(fmax(view.half_width(0), view.half_width(launch.columns - 1))),
            static_cast<float>(-origin), static_cast<float>(launch.columns - 1 - origin),
            launch.view_start(index) + origin};
  }

  template <int kPerThread>
  __device__ void add(float (&sums)[kPerThread], float x, float y) const {
    y += row_of<kPerThread>(0);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i, y += kRowStep) {
      const float offset = view.offset(x, y);
      const float step = view.step(x, y);
      const float last = fminf(__fdividef(offset + widest, -step), last_column);
      float column = ceilf(fmaxf(__fdividef(offset - widest, -step), first_column));
#pragma unroll 1
      for (const float* cell = cells + static_cast<int>(column); column <= last; ++column, ++cell)
        sums[i] = fmaf(fmaxf(0, view.half_width(column) - fabsf(fmaf(column, step, offset))), __ldg(cell), sums[i]);
    }
  }
};

template <class Taps, int kPerThread>
__global__ void __launch_bounds__(kBackwardThreads)
    backward_kernel(const __grid_constant__ OneSliceLaunch launch, const __grid_constant__ VoxelStep step) {
  // A warp has 8 x 4 voxels at a time, which meet few columns.
  const int own_x = threadIdx.x % 8 + threadIdx.x / 32 * 8;
  const int own_y = threadIdx.x / 8 % 4;
  __shared__ Taps views[kBackwardThreads];
  float sums[kPerThread] = {};
  for (int first = 0; first < launch.view_count; first += kBackwardThreads) {
    __syncthreads();
    if (const int index = first + threadIdx.x; index < launch.view_count)
      views[threadIdx.x] = Taps::of(launch, index, launch.views[index].from(blockIdx.x * kSide, blockIdx.y * kSide, 0));
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < min(kBackwardThreads, launch.view_count - first); ++i) Taps(views[i]).add(sums, own_x, own_y);
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int x = blockIdx.x * kSide + own_x;
    const int y = blockIdx.y * kSide + own_y + row_of<kPerThread>(i);
    if (x >= launch.nx() || y >= launch.ny()) continue;
    const Index cell = Index{y} * launch.nx() + x;
    const VoxelStep::Input input = step.load(0, cell);
    const float value = input.updated(step.volume[cell], sums[i] * launch.voxel_size);
    step.volume[cell] = value;
    store_voxel(launch, x, y, input.is_kept ? value : 0);
  }
}

__global__ void load_volume_kernel(const OneSliceLaunch launch, const Field volume, const Field mask) {
  const Index cell = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (cell >= Index{launch.nx()} * launch.ny()) return;
  store_voxel(launch, cell % launch.nx(), cell / launch.nx(), mask.keeps(0, cell) ? volume.at(0, cell) : 0);
}

__global__ void load_rays_kernel(const OneSliceLaunch launch, const Field rays, const Field measured) {
  const Index place = Index{blockIdx.x} * kThreads + threadIdx.x;
  const int view = place / launch.columns;
  const int column = place % launch.columns;
  if (view >= launch.view_count) return;
  const Index ray = Index{launch.lines[view]} * launch.columns + column;
  const auto gain = static_cast<float>(launch.views[view].gain(column));
  launch.view_start(view)[column] = is_finite(measured.at(0, ray)) ? rays.at(0, ray) * gain : 0;
}

template <int kPerThread>
void launch_backward(const OneSliceLaunch& launch, const VoxelStep& step) {
  const auto kernel = launch.has_two_taps ? backward_kernel<TwoTaps, kPerThread> : backward_kernel<AnyTaps, kPerThread>;
  const dim3 grid(ceil_div(launch.nx(), kSide), ceil_div(launch.ny(), kSide), kSide / kRowStep / kPerThread);
  kernel<<<grid, kBackwardThreads, 0, launch.stream>>>(launch, step);
  check_launch();
}

}  // namespace

void one_slice_load_volume(const OneSliceLaunch& launch, Field volume, Field mask) {
  load_volume_kernel<<<ceil_div<Index>(Index{launch.nx()} * launch.ny(), kThreads), kThreads, 0, launch.stream>>>(
      launch, volume, mask);
  check_launch();
}

void one_slice_load_rays(const OneSliceLaunch& launch, Field rays, Field measured) {
  const Index count = Index{launch.view_count} * launch.columns;
  load_rays_kernel<<<ceil_div<Index>(count, kThreads), kThreads, 0, launch.stream>>>(launch, rays, measured);
  check_launch();
}

void one_slice_forward(const OneSliceLaunch& launch, const RayStep& step, double* squares) {
  forward_kernel<<<one_slice_forward_blocks(launch.view_count, launch.columns), kForwardThreads, 0, launch.stream>>>(
      launch, step, squares);
  check_launch();
}

void one_slice_backward(const OneSliceLaunch& launch, const VoxelStep& step) {
  constexpr Index kEnoughBlocks = 512;
  const bool is_small = Index{launch.nx()} * launch.ny() < kEnoughBlocks * kSide * kSide;
  is_small ? launch_backward<2>(launch, step) : launch_backward<kSide / kRowStep>(launch, step);
}

}  // namespace tomobatch::gpu
