// Back projection by Hopper's warpgroups; tile_plan.hpp explains the tiles.
#include "cuda/planar/warpgroups/voxel_finisher.cuh"

namespace tomobatch::gpu {
namespace {

constexpr int kWidth = kReaderTiles * kSquareSide;  // each warpgroup has a row of squares
constexpr int kHeight = kReaders * kSquareSide;
static_assert(2 * kReaders * kMostStageViews == 32);

/// Blocks that start together should lie close, so that they find each other's rays in the L2 cache at every angle. So
/// they go along bands that are several blocks high.
constexpr int kBandBlocks = 8;
__device__ int first_x() { return blockIdx.x / kBandBlocks * kWidth; }
__device__ int first_y() { return (blockIdx.y * kBandBlocks + blockIdx.x % kBandBlocks) * kHeight; }

/// A thread's place in a square: the middle of its two voxels, one below the other, and that of the first of its two
/// pairs of columns, which lie 8 apart.
struct Place {
  float x;
  float y;
  float column;
};

/// A parallel view as seen from the first voxel and the first column of each of a warpgroup's squares.
struct alignas(16) ParallelView {
  float a, b, dc;
  __half2 corners;  // from a place to its lower voxel's columns; the upper one's mirror them
  float c[kReaderTiles];
  __half2 widths;
  unsigned handles[kReaderTiles];
  __half2 mirrored;

  __device__ void set(int square, const BasicView<float>& view) {
    a = view.a, b = view.b, dc = view.dc, c[square] = view.c;
    corners = __floats2half2_rn(0.5F * (b - dc), 0.5F * (b + dc));
    mirrored = -__lowhigh2highlow(corners);
    widths = __float2half2_rn(view.half_width(0));
  }

  __device__ void make_weights(unsigned (&weights)[4], int square, Place place) const {
    const float near = fmaf(place.x, a, fmaf(place.y, b, place.column * dc));
    const float far = fmaf(8, dc, near);
    const __half2 middles = __floats2half2_rn(near + c[square], far + c[square]);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const __half2 middle = i < 2 ? __low2half2(middles) : __high2half2(middles);
      weights[i] = hat(middle + (i % 2 == 0 ? mirrored : corners), __float2half2_rn(-1), widths);
    }
  }
};

/// The same for a fan, whose rays turn from column to column.
struct alignas(16) FanView {
  float4 origins[kReaderTiles];  // c, a, b and dc
  unsigned handles[kReaderTiles];
  float da, db;

  __device__ void set(int square, const BasicView<float>& view) {
    origins[square] = {view.c, view.a, view.b, view.dc};
    da = view.da, db = view.db;
  }

  __device__ void make_weights(unsigned (&weights)[4], int square, Place place) const {
    const float own_step = fmaf(place.x, da, place.y * db);
    const __half2 turn = __floats2half2_rn(da, db);
    const auto [c, a, b, dc] = origins[square];
    const float step = dc + own_step;
    const float near = fmaf(place.column, step, fmaf(place.x, a, fmaf(place.y, b, c)));
    const __half2 middles = __floats2half2_rn(near, fmaf(8, step, near));
    const __half2 normal = __floats2half2_rn(a, b);
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const __half2 columns = __floats2half2_rn(place.column + (8 * pair - 0.5F), place.column + (8 * pair + 0.5F));
      const __half2 along_x = __hfma2(columns, __low2half2(turn), __low2half2(normal));
      const __half2 along_y = __hfma2(columns, __high2half2(turn), __high2half2(normal));
      const __half2 widths = __hmax2(__habs2(along_x), __habs2(along_y));
      const __half2 v = __hfma2(__float2half2_rn(step), __floats2half2_rn(-0.5F, 0.5F),
                                pair == 0 ? __low2half2(middles) : __high2half2(middles));
#pragma unroll
      for (int below = 0; below < 2; ++below)
        weights[2 * pair + below] =
            hat(__hfma2(along_y, __float2half2_rn(below - 0.5F), v), __float2half2_rn(-1), widths);
    }
  }
};

struct InterpolatedView : FanView {
  __device__ void make_weights(unsigned (&weights)[4], int square, Place place) const {
    const auto [c, a, b, dc] = origins[square];
#pragma unroll
    for (int below = 0; below < 2; ++below) {
      const float y = place.y + (below - 0.5F);
      const Interpolation voxel(fmaf(place.x, a, fmaf(y, b, c)), dc + fmaf(place.x, da, y * db), place.column);
      weights[below] = voxel.near();
      weights[2 + below] = voxel.far();
    }
  }
};

template <Weighing kWeighing>
using SquareViews = std::conditional_t<kWeighing == Weighing::parallel, ParallelView,
                                       std::conditional_t<kWeighing == Weighing::fan, FanView, InterpolatedView>>;

template <Weighing kWeighing>
struct Tables {
  SquareViews<kWeighing> views[kMostBoxStages][kReaders][kMostStageViews];
  SquareViews<kWeighing> spare;  // to look ahead to
  int rounds[kMostBoxStages];    // products for each square and view
  BoxRing ring;
};

/// With a lane for each view, warpgroup and group.
template <Weighing kWeighing, class AwaitRoom>
__device__ void fill_stage(const Launch& launch, const BoxStages& shape, const RowMaps& maps, Tables<kWeighing>& tables,
                           unsigned rows, int first_group, int groups, int step, int stage, AwaitRoom await_room) {
  const int slot = threadIdx.x % kMostStageViews;
  const int reader = threadIdx.x / kMostStageViews % kReaders;
  const int group = threadIdx.x % 32 / (kMostStageViews * kReaders);
  const int index = step * shape.lines + slot;
  const bool exists = slot < shape.lines && index < launch.view_count;
  const View view = launch.views[exists ? index : step * shape.lines].from(first_x(), first_y(), 0);
  const auto columns_in = [](Interval<float> shadow, int last) {
    return Interval<int>{__float2int_rd(fminf(fmaxf(shadow.low - kWindowMargin, -1), last)) + 1,
                         __float2int_rd(fmaxf(fminf(shadow.high + kWindowMargin, last), -1))};
  };
  const Interval<int> window =
      columns_in(view.rounded().shadow<kWeighing>(0, 0, kWidth - 1, kHeight - 1), launch.columns - 1);
  const int width = min(window.high - window.low + 1, shape.line_rows);
  const BasicView<float> local = view.from(0, reader * kSquareSide, window.low).rounded();

  int firsts[kReaderTiles];
  int widest = 0;
#pragma unroll
  for (int square = 0; square < kReaderTiles; ++square) {
    const float x = square * kSquareSide;
    const Interval<int> own =
        columns_in(local.shadow<kWeighing>(x, 0, x + kSquareSide - 1, kSquareSide - 1), width - 1);
    firsts[square] = own.low;
    widest = max(widest, own.high - own.low + 1);
  }
  const int rounds = ceil_div(__reduce_max_sync(kWholeWarp, widest), kSquareDepth);
  // No product reads past these rows, since what lies there may not be finite.
  const int fetched = round_up(max(width, rounds * kSquareDepth), kBoxRows);
  const unsigned first_row = rows + shape.first_row(stage, slot, groups) * kBoxRowBytes;

  SquareViews<kWeighing> own;
#pragma unroll
  for (int square = 0; square < kReaderTiles; ++square) {
    const int first = min(firsts[square], fetched - rounds * kSquareDepth);
    own.set(square, local.from(square * kSquareSide, 0, first));
    own.handles[square] = row_handle(first_row + first * kBoxRowBytes, shape.line_rows);
  }
  await_room();
  if (group == 0) tables.views[stage][reader][slot] = own;
  if (threadIdx.x % 32 == 0) tables.rounds[stage] = rounds;
  tables.ring.fetch(stage, maps, first_row + group * shape.line_rows * kBoxRowBytes,
                    {window.low, index, first_group + group},
                    exists && group < groups && reader == 0 && rounds > 0 ? fetched : 0);
}

/// One warpgroup's sums.
template <int kSlices, Weighing kWeighing>
class SquareSums {
 public:
  __device__ void add_stage(const SquareViews<kWeighing>* views, int count, int rounds) {
    if (rounds > 0) add_round(views, count, 0);
#pragma unroll 1
    for (int round = 1; round < rounds; ++round) add_round(views, count, round * kSquareDepth);
  }

  /// As [y][x].
  __device__ void park(ParkedSums<kSlices>& parked) {
    parked.park(sums_, [](int square, int below) {
      return (threadIdx.x / 32 * 2 + below) * kWidth + square * kSquareSide + threadIdx.x / 4 % 8;
    });
  }

  /// Straight from the registers, where eight threads have a row of a square.
  __device__ void store(const Launch& launch, float* volume, int first_slice) const {
#pragma unroll
    for (int i = 0; i < kSlices / 4; ++i) {
      const int slice = first_slice + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      const float unscaled = inverse_power_of_two(load_constant(launch.scales + slice));
#pragma unroll
      for (int voxel = 0; voxel < 2 * kReaderTiles; ++voxel) {
        const int x = first_x() + voxel / 2 * kSquareSide + threadIdx.x / 4 % 8;
        const int y = first_y() + threadIdx.x / 32 * 2 + voxel % 2;
        if (slice < launch.slices && x < launch.nx && y < launch.ny) {
          volume[slice * launch.cells() + y * launch.nx + x] =
              sums_[voxel / 2][i / 2][voxel % 2 * 2 + i % 2] * launch.voxel_size * unscaled;
        }
      }
    }
  }

 private:
  __device__ void add_round(const SquareViews<kWeighing>* views, int count, int first_column) {
    const Place place{place_.x, place_.y, first_column == 0 ? place_.column : place_.column + first_column};
    SquareViews<kWeighing> view = *views;
#pragma unroll 1
    for (const auto* end = views + count; views != end; ++views) {
#pragma unroll
      for (int square = 0; square < kReaderTiles; ++square) {
        unsigned weights[4];
        view.make_weights(weights, square, place);
        const unsigned handle = view.handles[square] + first_column * kHandlesPerRow;
        // The products keep shared memory busy, so a load needs a head start. That after a stage's last view is unused.
        if (square == kReaderTiles - 1) view = views[1];
        begin_products();
        multiply_add(sums_[square], weights, handle);
        commit_products();
        await_products<1>();
      }
    }
    await_products<0>();
  }

  Place place_{static_cast<float>(threadIdx.x / 4 % 8), threadIdx.x / 32 % 4 * 2 + 0.5F, threadIdx.x % 4 * 2 + 0.5F};
  float sums_[kReaderTiles][kSlices / 8][4] = {};
};

/// Applies the step to one part of the slices, and leaves its halves in the place of its sums. Where a block has fewer
/// parts than warps, those share out its voxels.
template <bool kPlain, int kSlices>
__device__ void finish_voxels(const Launch& launch, const VoxelStep& step, int group, int warp,
                              ParkedSums<kSlices>& parked) {
  constexpr int kLanes = BlockSlices<kSlices>::kLanes;
  constexpr int kParts = kSlices / kPartLanes;
  constexpr int kAtOnce = kPlain ? BlockSlices<kSlices>::kCellsAtOnce : 1;
  const int part = warp % kParts * kPartLanes;
  const VoxelFinisher<kPlain> finisher(launch, step, group * kLanes + part);
#pragma unroll 1
  for (int first = warp / kParts * 32 * kAtOnce + threadIdx.x % 32; first < kBlockCells;
       first += 4 * kReaders / kParts * 32 * kAtOnce) {
    typename VoxelFinisher<kPlain>::Voxel voxels[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k)
      finisher.load(voxels[k], first_x() + (first + 32 * k) % kWidth, first_y() + (first + 32 * k) / kWidth);
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      alignas(16) float sums[kPartLanes];
      parked.take(first + 32 * k, part, sums);
      finisher.finish(voxels[k], sums);
      store_part(&parked.of[first + 32 * k][part], sums);
    }
  }
}

/// Writes those halves to the operand in whole rows, which takes an eighth of the requests that single parts would.
template <int kSlices>
__device__ void store_operand(const Launch& launch, int first_group, const ParkedSums<kSlices>& parked) {
  constexpr int kLanes = BlockSlices<kSlices>::kLanes;
  constexpr int kChunks = kLanes / 8;  // of a row
  const int chunk = threadIdx.x % kChunks;
  parked.await_readers();
#pragma unroll 3
  for (int cell = threadIdx.x / kChunks; cell < kBlockCells; cell += 128 * kReaders / kChunks) {
    const int x = first_x() + cell % kWidth;
    const int y = first_y() + cell / kWidth;
    if (x >= launch.nx || y >= launch.ny) continue;
#pragma unroll
    for (int group = 0; group < BlockSlices<kSlices>::kGroups; ++group) {
      const Index row = (first_group + group) * launch.cells() + y * launch.nx + x;
      static_cast<uint4*>(launch.volume)[row * kChunks + chunk] =
          reinterpret_cast<const uint4*>(&parked.of[cell][group * kLanes + chunk / 2 * kPartLanes])[chunk % 2];
    }
  }
}

/// Starts to bring the block's voxels into the L2 cache, for the step at its end. With few views that is much of its
/// time.
__device__ void prefetch_voxels(const Launch& launch, const VoxelStep& step, int first_slice, int slices) {
  for (int row = threadIdx.x; row < slices * kHeight; row += 128 * kReaders) {
    const int slice = first_slice + row / kHeight;
    const int y = first_y() + row % kHeight;
    if (slice >= launch.slices || y >= launch.ny) continue;
    const float* first = step.volume + slice * launch.cells() + Index{y} * launch.nx + first_x();
    for (int x = 0; x < kWidth && first_x() + x < launch.nx; x += 8)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first + x));
  }
}

template <int kSlices, Weighing kWeighing, bool kSumsAlone>
__global__ void __launch_bounds__(kWarpgroupBlockThreads, BlockSlices<kSlices>::kBlocksAtOnce)
    backward_kernel(const __grid_constant__ Launch launch, const __grid_constant__ BoxStages shape,
                    const __grid_constant__ RowMaps maps, const __grid_constant__ VoxelStep step, int first_group) {
  extern __shared__ int4 ring_rows[];
  __shared__ Tables<kWeighing> tables;
  constexpr int kGroups = BlockSlices<kSlices>::kGroups;
  const int group = first_group + blockIdx.z * kGroups;
  if (first_y() >= launch.ny) return;
  tables.ring.reset();
  __syncthreads();
  const int steps = ceil_div(launch.view_count, shape.lines);
  if (const int reader = warp_uniform(threadIdx.x / 128); reader == kReaders) {
    BlockSlices<kSlices>::give_up_registers();
    tables.ring.fill_steps(steps, shape.stages, [&](int index, int stage, auto await_room) {
      fill_stage(launch, shape, maps, tables, first_box(ring_rows), group, kGroups, index, stage, await_room);
    });
  } else {
    BlockSlices<kSlices>::take_registers();
    SquareSums<kSlices, kWeighing> sums;
    const auto* own_views = &shared_at<SquareViews<kWeighing>>(pinned(shared_address(tables.views[0][reader])));
    tables.ring.read_steps(steps, shape.stages, [&](int index, int stage) {
      if (!kSumsAlone && index == max(0, steps - 3)) prefetch_voxels(launch, step, group * launch.lanes, kSlices);
      sums.add_stage(own_views + stage * (kReaders * kMostStageViews),
                     min(shape.lines, launch.view_count - index * shape.lines), warp_uniform(tables.rounds[stage]));
    });
    if (kSumsAlone) return sums.store(launch, step.volume, group * launch.lanes);
    auto& parked = reinterpret_cast<ParkedSums<kSlices>&>(ring_rows);
    sums.park(parked);
    const int warp = warp_uniform(threadIdx.x / 32);
    if (step.is_alike_in_all_slices() &&
        group * launch.lanes + (warp % (kSlices / kPartLanes) + 1) * kPartLanes <= launch.slices) {
      finish_voxels<true>(launch, step, group, warp, parked);
    } else {
      finish_voxels<false>(launch, step, group, warp, parked);
    }
    if (kWeighing != Weighing::interpolated) store_operand(launch, group, parked);
  }
}

}  // namespace

void warpgroup_backward(const Launch& launch, const BoxStages& shape, const VoxelStep& step, bool sums_alone) {
  const RowMaps maps =
      map_rows(launch.residual, launch.lanes,
               {{{launch.columns, 1}, {launch.view_count, launch.columns}, {launch.groups(), launch.subset_rays()}}});
  with_block_slices(launch.lanes, launch.groups(), [&](auto slices, int first_group, int count) {
    const auto kernel = with_weighing(launch.weighing, [&](auto kind) {
      constexpr int kSlices = decltype(slices)::value;
      constexpr Weighing kWeighing = decltype(kind)::value;
      return sums_alone ? backward_kernel<kSlices, kWeighing, true> : backward_kernel<kSlices, kWeighing, false>;
    });
    const dim3 grid(ceil_div(launch.nx, kWidth) * kBandBlocks, ceil_div(launch.ny, kHeight * kBandBlocks), count);
    launch_with_shared(kernel, grid, kWarpgroupBlockThreads / 32,
                       BlockSlices<slices.value>::shared_bytes(shape.group_rows()), launch, shape, maps, step,
                       first_group);
  });
}

}  // namespace tomobatch::gpu
