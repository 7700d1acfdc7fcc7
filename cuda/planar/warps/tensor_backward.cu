// Back projection on tensor cores; tile_plan.hpp explains the tiles.
#include <algorithm>

#include "cuda/planar/projection_kernels.hpp"
#include "cuda/planar/warps/stage_ring.cuh"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {
namespace {

// Sums leave through shared memory, 16 slices at a time, so that the volume is read and written in whole rows.
constexpr int kSumsPitch = kBlockWidth + 4;  // spreads a warp's stores over all banks
constexpr int kSumsBytes = 16 * kBlockHeight * kSumsPitch * sizeof(float);

#if TOMOBATCH_TENSOR_CORES
constexpr int kTileWidth = 4;
constexpr int kTileHeight = 6;
constexpr float kOutOfReach = 1e4F;

/// A view as seen from the block's first voxel and from the first column of its window.
struct alignas(16) Window {
  float a;
  float b;
  float dc;
  __half2 shape;  // parallel beam: dc and the half width
  float da;
  float db;
  float c;
  int last_column;  // that is on the detector; negative if none is

  __device__ BasicView<float> view() const { return {a, b, c, da, db, dc}; }
};

/// For each view of a stage and each of a warp's tiles: its first row, and the view as seen from there.
template <Weighing kWeighing>
struct alignas(16) TileTable {
  // v; unless all columns weigh alike, also a, b and dc
  std::conditional_t<kWeighing == Weighing::parallel, float, float4> origins[kBackwardWarps][2];
  int rows[kBackwardWarps][2];
};

template <Weighing kWeighing>
struct Tables {
  Window windows[kMaxStages][kBackwardWarps];
  TileTable<kWeighing> tiles[kBackwardWarps];
  StageRing ring;
};

/// One warp's work: two tiles side by side, each three *strips* of 4 x 2 voxels. A thread makes the weights of one
/// voxel of each strip for two neighbouring columns.
template <int kLanes, Weighing kWeighing>
class BackwardWarp {
 public:
  __device__ BackwardWarp(const Launch& launch, const BackwardRing& shape, Tables<kWeighing>& tables, unsigned rows)
      : launch_(launch), shape_(shape), tables_(tables), rows_(rows) {}

  __device__ void sum_views() {
    const int steps = ceil_div(launch_.view_count, shape_.views_per_stage);
    const int stage_bytes = shape_.stage_rows() * kRowBytes;
    const int ahead = StageRing::lead(shape_.stages);
    StageRing::Cursor filling;
    StageRing::Cursor reading;
    Load upcoming{};
    for (int step = -ahead; step < steps; ++step) {
      // A warp loads one view of each stage. Its lanes prepare those of 32 stages at once.
      if (const int next = step + ahead; next < steps && warp() < shape_.views_per_stage) {
        if (next % 32 == 0) upcoming = prepare_load((next + lane()) * shape_.views_per_stage + warp());
        const int first = __shfl_sync(kWholeWarp, upcoming.first, next % 32);
        const int last = __shfl_sync(kWholeWarp, upcoming.last, next % 32);
        const Index view_start =
            blockIdx.z * launch_.subset_rays() + Index{next * shape_.views_per_stage + warp()} * launch_.columns;
        tables_.ring.begin_filling(filling);
        if (lane() == next % 32) tables_.windows[filling.stage][warp()] = upcoming.window;
        copy_rows<kLanes>(rows_ + filling.stage * stage_bytes + warp() * shape_.window_rows * kRowBytes,
                          static_cast<const char*>(launch_.residual) + view_start * 2 * kLanes, 2 * kLanes, first, last,
                          launch_.columns);
        tables_.ring.end_filling(filling);
        filling.advance(shape_.stages);
      }
      if (step < 0) continue;
      tables_.ring.begin_reading(reading);
      add_stage(tables_.windows[reading.stage], rows_ + reading.stage * stage_bytes);
      tables_.ring.end_reading(reading);
      reading.advance(shape_.stages);
    }
  }

  /// Stores slices 16 part to 16 part + 15 as sums[slice][y][x].
  __device__ void store(int part, float* sums) const {
    const int q = lane() % 4;
    float* own = sums + (lane() / 4 * kBlockHeight + tile_y() + q / 2) * kSumsPitch + tile_x(0) + q % 2 * 2;
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
#pragma unroll
      for (int strip = 0; strip < 3; ++strip) {
        const float(&sum)[4] = sums_[tile][part][strip];
        float* to = own + 2 * strip * kSumsPitch + tile * kTileWidth;
        *reinterpret_cast<float2*>(to) = {sum[0], sum[1]};
        *reinterpret_cast<float2*>(to + 8 * kBlockHeight * kSumsPitch) = {sum[2], sum[3]};
      }
    }
  }

 private:
  static constexpr int kRowBytes = row_bytes(kLanes);
  static constexpr bool kFan = kWeighing != Weighing::parallel;

  struct Load {
    Window window;
    int first;
    int last;
  };

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ int warp() const { return warp_; }
  __device__ int tile_x(int tile) const { return (warp() % 4 * 2 + tile) * kTileWidth; }
  __device__ int tile_y() const { return warp() / 4 * kTileHeight; }

  __device__ Load prepare_load(int index) const {
    const View view =
        launch_.views[min(index, launch_.view_count - 1)].from(blockIdx.x * kBlockWidth, blockIdx.y * kBlockHeight, 0);
    const Interval<float> shadow = view.rounded().shadow<kWeighing>(0, 0, kBlockWidth - 1, kBlockHeight - 1);
    const int first = __float2int_rd(fminf(fmaxf(shadow.low - kWindowMargin, -1), launch_.columns)) + 1;
    int last = __float2int_rd(
        fminf(shadow.high + kWindowMargin, min(launch_.columns + kBackwardDepth, first + shape_.window_rows) - 1));
    if (index >= launch_.view_count || first >= launch_.columns) last = -1;
    const BasicView<float> local = view.from(0, 0, first).rounded();
    return {{local.a, local.b, local.dc, __floats2half2_rn(local.dc, local.half_width(0)), local.da, local.db, local.c,
             max(-1, min(last, launch_.columns - 1)) - first},
            first,
            last};
  }

  __device__ void add_stage(const Window* windows, unsigned stage_rows) {
    // One lane for each view and tile finds that tile's columns.
    const int slot = min(lane() / 2, shape_.views_per_stage - 1);
    const int tile = lane() % 2;
    const BasicView<float> view = windows[slot].view();
    const float x = tile_x(tile);
    const float y = tile_y();
    const Interval<float> shadow = view.shadow<kWeighing>(x, y, x + kTileWidth - 1, y + kTileHeight - 1);
    const float last = fminf(ceilf(shadow.high) - 1, windows[slot].last_column);
    TileTable<kWeighing>& table = tables_.tiles[warp()];
    for (float first = fmaxf(floorf(shadow.low) + 1, 0); __any_sync(kWholeWarp, first <= last);
         first += kBackwardDepth) {
      if (lane() / 2 == slot) {
        const BasicView<float> origin = view.from(x, y, first);
        const float v = first <= last ? origin.c : kOutOfReach;
        if constexpr (kFan) {
          table.origins[slot][tile] = first <= last ? float4{v, origin.a, origin.b, origin.dc} : float4{v, 0, 0, -1};
        } else {
          table.origins[slot][tile] = v;
        }
        table.rows[slot][tile] =
            (slot * shape_.window_rows + (first <= last ? static_cast<int>(first) : 0)) * kRowBytes;
      }
      __syncwarp();
      const unsigned own_row = stage_rows + lane() % 8 * kRowBytes + lane() / 8 % 2 * 16;
      if (!kFan && shape_.views_per_stage == kBackwardWarps) {
        // The usual case, unrolled so that all addresses in the tables are constants.
#pragma unroll
        for (int pair = 0; pair < kBackwardWarps; pair += 2) add_pair(windows, table, pair, own_row);
      } else {
#pragma unroll 1
        for (int pair = 0; pair < shape_.views_per_stage; pair += 2) add_pair(windows, table, pair, own_row);
      }
      __syncwarp();
    }
  }

  __device__ void add_pair(const Window* windows, const TileTable<kWeighing>& table, int pair, unsigned own_row) {
    const int2 rows = *reinterpret_cast<const int2*>(table.rows[pair + lane() / 16]);
    unsigned weights[2][2][3];  // [view][tile][strip]
    if constexpr (kFan) {
#pragma unroll
      for (int view = 0; view < 2; ++view) {
#pragma unroll
        for (int tile = 0; tile < 2; ++tile)
          fan_weights(weights[view][tile], windows[pair + view], table.origins[pair + view][tile]);
      }
    } else {
      const float4 origins = *reinterpret_cast<const float4*>(table.origins[pair]);
      parallel_weights(weights[0], windows[pair], origins.x, origins.y);
      parallel_weights(weights[1], windows[pair + 1], origins.z, origins.w);
    }
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
#pragma unroll
      for (int part = 0; part < kLanes / 16; ++part) {
        unsigned rays[4];
        load_transposed(rays, own_row + (tile == 0 ? rows.x : rows.y) + 32 * part);
#pragma unroll
        for (int strip = 0; strip < 3; ++strip) {
          multiply_add(sums_[tile][part][strip], rays, weights[0][tile][strip], weights[1][tile][strip]);
        }
      }
    }
  }

  // The thread's voxel in a tile's first strip, and the middle of its two columns.
  __device__ static float own_x() { return lane() / 4 % 4; }
  __device__ static float own_y() { return lane() / 16; }
  __device__ static float own_column() { return 2 * (lane() % 4) + 0.5F; }

  /// Two columns' weights, from v half way between them.
  __device__ static unsigned column_weights(__half2 middle, __half2 step, __half2 half_widths) {
    return hat(__hfma2(step, __floats2half2_rn(-0.5F, 0.5F), middle), __float2half2_rn(-1), half_widths);
  }

  __device__ static void parallel_weights(unsigned (&weights)[2][3], const Window& window, float left, float right) {
    const float4 packed = reinterpret_cast<const float4&>(window);
    const __half2 shape = reinterpret_cast<const __half2&>(packed.w);
    const float own = fmaf(own_x(), packed.x, fmaf(own_y(), packed.y, own_column() * packed.z));
#pragma unroll
    for (int strip = 0; strip < 3; ++strip) {
      const float v = fmaf(2 * strip, packed.y, own);
      const __half2 middles = __floats2half2_rn(v + left, v + right);
      weights[0][strip] = column_weights(__low2half2(middles), __low2half2(shape), __high2half2(shape));
      weights[1][strip] = column_weights(__high2half2(middles), __low2half2(shape), __high2half2(shape));
    }
  }

  __device__ static void fan_weights(unsigned (&weights)[3], const Window& window, float4 origin) {
    const BasicView<float> view = BasicView<float>{origin.y, origin.z, origin.x, window.da, window.db, origin.w}.from(
        own_x(), own_y(), own_column());
    const __half2 half_widths = __floats2half2_rn(view.half_width(-0.5F), view.half_width(0.5F));
#pragma unroll
    for (int strip = 0; strip < 3; ++strip) {
      const float offset = fmaf(2 * strip, view.b, view.c);
      const float step = fmaf(2 * strip, view.db, view.dc);
      const __half2 both = __floats2half2_rn(offset, step);
      weights[strip] = kWeighing == Weighing::interpolated
                           ? Interpolation(offset, step, 0).near()
                           : column_weights(__low2half2(both), __high2half2(both), half_widths);
    }
  }

  const Launch& launch_;
  const BackwardRing& shape_;
  Tables<kWeighing>& tables_;
  unsigned rows_;
  int warp_ = warp_uniform(threadIdx.x / 32);
  float sums_[2][kLanes / 16][3][4] = {};
};

/// Starts to bring the block's voxels into the L2 cache, for the step at its end. With few views that is much of its
/// time.
template <int kLanes>
__device__ void prefetch_voxels(const Launch& launch, const VoxelStep& step) {
  for (int row = threadIdx.x; row < kLanes * kBlockHeight; row += 32 * kBackwardWarps) {
    const int slice = blockIdx.z * kLanes + row / kBlockHeight;
    const int y = blockIdx.y * kBlockHeight + row % kBlockHeight;
    if (slice >= launch.slices || y >= launch.ny) continue;
    const float* first = step.volume + slice * launch.cells() + Index{y} * launch.nx + blockIdx.x * kBlockWidth;
    for (int x = 0; x < kBlockWidth && blockIdx.x * kBlockWidth + x < launch.nx; x += 8)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first + x));
  }
}

/// Applies the step to 16 slices of the block's voxels. A thread takes eight slices of three voxels. With `kAlike`, the
/// step is the same in all slices, which saves most of the work.
template <int kLanes, bool kAlike, class StoreSums>
__device__ void update_voxels(const Launch& launch, const VoxelStep& step, int first_lane, const float* sums,
                              StoreSums store_sums) {
  constexpr int kVoxels = 2 * kBlockHeight / kBackwardWarps;
  const int own_x = threadIdx.x % 64 / 2;
  const int x = blockIdx.x * kBlockWidth + own_x;
  const int half = threadIdx.x % 2;  // neighbours, so that they fill a sector of the operand
  const int first_slice = blockIdx.z * kLanes + first_lane + half * 8;
  const int slices = launch.slices - first_slice;
  const auto line_of = [](int voxel) { return static_cast<int>(threadIdx.x) / 64 + voxel * kBackwardWarps / 2; };
  const auto is_inside = [&](int voxel) {
    return x < launch.nx && blockIdx.y * kBlockHeight + line_of(voxel) < launch.ny;
  };
  const auto cell_of = [&](int voxel) {
    return static_cast<int>(blockIdx.y * kBlockHeight + line_of(voxel)) * launch.nx + x;
  };
  const Index cells = launch.cells();
  float* const volume = step.volume + first_slice * cells;
  float scales[8];
  float values[kVoxels][8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    scales[i] = load_constant(launch.scales + first_slice + i);
#pragma unroll
    for (int voxel = 0; voxel < kVoxels; ++voxel)
      values[voxel][i] = i < slices && is_inside(voxel) ? volume[i * cells + cell_of(voxel)] : 0;
  }
  VoxelStep::Input common[kVoxels];
#pragma unroll
  for (int voxel = 0; voxel < kVoxels; ++voxel) common[voxel] = step.load(0, is_inside(voxel) ? cell_of(voxel) : 0);
  store_sums();  // while the loads are under way
#pragma unroll
  for (int voxel = 0; voxel < kVoxels; ++voxel) {
    if (!is_inside(voxel)) continue;
    const int cell = cell_of(voxel);

    float operand[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const VoxelStep::Input input = kAlike ? common[voxel] : step.load(min(first_slice + i, launch.slices - 1), cell);
      const float sum = sums[((half * 8 + i) * kBlockHeight + line_of(voxel)) * kSumsPitch + own_x];
      const float value = input.updated(values[voxel][i], sum * launch.voxel_size * inverse_power_of_two(scales[i]));
      if (i < slices) volume[i * cells + cell] = value;
      operand[i] = input.is_kept ? value * scales[i] : 0;
    }
    if (launch.volume == nullptr) continue;
    static_cast<uint4*>(launch.volume)[(blockIdx.z * cells + cell) * (kLanes / 8) + first_lane / 8 + half] = {
        bits_of(saturated_halves(operand[0], operand[1])), bits_of(saturated_halves(operand[2], operand[3])),
        bits_of(saturated_halves(operand[4], operand[5])), bits_of(saturated_halves(operand[6], operand[7]))};
  }
}
#endif

template <int kLanes, Weighing kWeighing>
__global__ void __launch_bounds__(32 * kBackwardWarps, 1)
    backward_kernel(const __grid_constant__ Launch launch, const __grid_constant__ BackwardRing shape,
                    const __grid_constant__ VoxelStep step) {
#if TOMOBATCH_TENSOR_CORES
  extern __shared__ int4 ring_rows[];
  __shared__ Tables<kWeighing> tables;
  prefetch_voxels<kLanes>(launch, step);
  tables.ring.reset(shape.views_per_stage, ring_rows, shape.stages * shape.stage_rows() * row_bytes(kLanes));
  __syncthreads();
  BackwardWarp<kLanes, kWeighing> warp(launch, shape, tables, shared_address(ring_rows));
  warp.sum_views();
  auto* sums = reinterpret_cast<float*>(ring_rows);
#pragma unroll
  for (int part = 0; part < kLanes / 16; ++part) {
    const auto store_sums = [&] {
      __syncthreads();
      warp.store(part, sums);
      __syncthreads();
    };
    if (step.is_alike_in_all_slices()) {
      update_voxels<kLanes, true>(launch, step, 16 * part, sums, store_sums);
    } else {
      update_voxels<kLanes, false>(launch, step, 16 * part, sums, store_sums);
    }
  }
#endif
}

}  // namespace

void tensor_backward(const Launch& launch, const BackwardRing& ring, const VoxelStep& step) {
  const dim3 grid(ceil_div(launch.nx, kBlockWidth), ceil_div(launch.ny, kBlockHeight), launch.groups());
  with_lanes(launch.lanes, [&](auto lanes) {
    launch_with_shared(
        with_weighing(launch.weighing,
                      [&](auto kind) { return backward_kernel<decltype(lanes)::value, decltype(kind)::value>; }),
        grid, kBackwardWarps, std::max(kSumsBytes, ring.stages * ring.stage_rows() * row_bytes(lanes)), launch, ring,
        step);
  });
}

}  // namespace tomobatch::gpu
