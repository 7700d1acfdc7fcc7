#pragma once

#include "cuda/planar/warpgroups/row_maps.hpp"
#include "cuda/planar/warps/stage_ring.cuh"
#include "cuda/runtime/tensor_math.cuh"

namespace tomobatch::gpu {

constexpr int kWarpgroupBlockThreads = 128 * (kReaders + 1);

/// A ring of stages that Hopper's copy engine fills. The block's last warpgroup gives the orders, a warp for each
/// stage, and the others read.
class BoxRing {
 public:
  /// For the whole block, which must then synchronize.
  __device__ void reset() {
    if (threadIdx.x >= kMostBoxStages) return;
    initialize(full_[threadIdx.x], 1);
    initialize(empty_[threadIdx.x], 4 * kReaders);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  /// Calls `fill(step, stage, await_room)` for this warp's share of the steps. It may write to the stage after
  /// `await_room()`, and should work out all that it can before, since the readers soon wait for it.
  template <class Fill>
  __device__ void fill_steps(int steps, int stages, Fill fill) {
    const int stage = warp_uniform(threadIdx.x / 32 % 4);
    for (int step = stage, lap = 0; step < steps && stage < stages; step += stages, ++lap) {
      fill(step, stage, [&] {
        if (lap > 0) wait(empty_[stage], lap - 1);
      });
    }
  }

  /// For a whole warp, when it has written the stage's tables. Each lane may ask for `rows` rows, a multiple of
  /// kBoxRows, starting at `from` (row, line, group).
  __device__ void fetch(int stage, const RowMaps& maps, unsigned to, int3 from, int rows) {
    const unsigned barrier = shared_address(&full_[stage]);
    const int bytes = __reduce_add_sync(kWholeWarp, rows) * kBoxRowBytes;
    __syncwarp();
    if (threadIdx.x % 32 == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    __syncwarp();
    for (int done = 0; done < rows; done += kBoxHeights * kBoxRows) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2, %3, %4}], "
          "[%5];"
          :
          : "r"(to + done * kBoxRowBytes), "l"(&maps.of_height[min(kBoxHeights, (rows - done) / kBoxRows) - 1]),
            "r"(from.x + done), "r"(from.y), "r"(from.z), "r"(barrier)
          : "memory");
    }
  }

  /// Calls `read(step, stage)` for each step, when its rows have arrived.
  template <class Read>
  __device__ void read_steps(int steps, int stages, Read read) {
    StageRing::Cursor at;
    for (int step = 0; step < steps; ++step, at.advance(stages)) {
      wait(full_[at.stage], at.lap);
      read(step, at.stage);
      __syncwarp();
      if (threadIdx.x % 32 == 0) arrive(empty_[at.stage]);
    }
  }

 private:
  std::uint64_t full_[kMostBoxStages];
  std::uint64_t empty_[kMostBoxStages];
};

/// The swizzle repeats every kBoxRows rows, so the stages start at such a boundary.
constexpr int kBoxAlignment = kBoxRows * kBoxRowBytes;
__device__ inline unsigned first_box(const void* shared) {
  return round_up<unsigned>(shared_address(shared), kBoxAlignment);
}

}  // namespace tomobatch::gpu
