#pragma once

#include <algorithm>

#include "cuda/planar/warpgroups/box_ring.cuh"

// Products of a warpgroup (four warps), in the fragments of PTX's wgmma.m64: weights in registers, times rows in shared
// memory. They run in the background between `begin_products` and `await_products`.
namespace tomobatch::gpu {

/// A product names its first row, and how far the second group's lies from there, by a handle.
__device__ inline unsigned row_handle(unsigned address, int group_rows) {
  return address / 16 | group_rows * kBoxRowBytes / 16 << 16;
}
constexpr unsigned kHandlesPerRow = kBoxRowBytes / 16;

__device__ inline std::uint64_t descriptor_of(unsigned handle) {
  constexpr std::uint64_t kSwizzleOf128Bytes = 1;
  return kSwizzleOf128Bytes << 62 | std::uint64_t{kBoxAlignment / 16} << 32 | handle;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `kPending` commits are under way.
template <int kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// An asm statement takes no arrays, so these spell out the sums of 8 to 128 slices.
#define TOMOBATCH_SUMS_8(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define TOMOBATCH_SUMS_16(i) TOMOBATCH_SUMS_8(i), TOMOBATCH_SUMS_8(i + 1)
#define TOMOBATCH_SUMS_32(i) TOMOBATCH_SUMS_16(i), TOMOBATCH_SUMS_16(i + 2)
#define TOMOBATCH_SUMS_64(i) TOMOBATCH_SUMS_32(i), TOMOBATCH_SUMS_32(i + 4)
#define TOMOBATCH_SUMS_128(i) TOMOBATCH_SUMS_64(i), TOMOBATCH_SUMS_64(i + 8)
#define TOMOBATCH_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define TOMOBATCH_NAMES_32 TOMOBATCH_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TOMOBATCH_NAMES_64 \
  TOMOBATCH_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"

#define TOMOBATCH_NAMES_128                                                            \
  TOMOBATCH_NAMES_64                                                                   \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

// `multiply_add` takes 16 rows. `multiply_add_sparsely` takes 32, of which `chosen` names two in every four.
#define TOMOBATCH_PRODUCTS(lanes, factors, choice)                                                                  \
  __device__ inline void multiply_add(float(&sums)[lanes / 8][4], const unsigned(&weights)[4], unsigned handle) {   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #lanes "k16.f32.f16.f16 {" TOMOBATCH_NAMES_##lanes             \
                 "}, " factors ", 1, 1, 1, 1;"                                                                      \
                 : TOMOBATCH_SUMS_##lanes(0)                                                                        \
                 : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(descriptor_of(handle))); \
  }                                                                                                                 \
  __device__ inline void multiply_add_sparsely(float(&sums)[lanes / 8][4], const unsigned(&weights)[4],             \
                                               unsigned chosen, unsigned handle) {                                  \
    asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #lanes "k32.f32.f16.f16 {" TOMOBATCH_NAMES_##lanes          \
                 "}, " factors ", " choice ", 0, 1, 1, 1, 1;"                                                       \
                 : TOMOBATCH_SUMS_##lanes(0)                                                                        \
                 : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(descriptor_of(handle)),  \
                   "r"(chosen));                                                                                    \
  }

TOMOBATCH_PRODUCTS(16, "{%8, %9, %10, %11}, %12", "%13")
TOMOBATCH_PRODUCTS(32, "{%16, %17, %18, %19}, %20", "%21")
TOMOBATCH_PRODUCTS(64, "{%32, %33, %34, %35}, %36", "%37")
TOMOBATCH_PRODUCTS(128, "{%64, %65, %66, %67}, %68", "%69")

/// A block's sums, when they have left the registers for the ring's place. The rest of the work then has registers to
/// keep many loads under way, and can take its rays or voxels in their order in memory, kPartLanes slices at a time.
constexpr int kPartLanes = 16;

/// Stores a part of an operand's row: one whole sector.
__device__ inline void store_part(void* to, const float (&values)[kPartLanes]) {
  const auto pair = [&](int i) { return bits_of(saturated_halves(values[i], values[i + 1])); };
#pragma unroll
  for (int i = 0; i < kPartLanes; i += 8)
    static_cast<uint4*>(to)[i / 8] = {pair(i), pair(i + 2), pair(i + 4), pair(i + 6)};
}

template <int kSlices>
struct ParkedSums {
  float of[kBlockCells][kSlices + 4];  // the spare ones spread the cells over all banks

  /// For all readers. The thread has the sums of cell `cell_of(tile, half)`.
  template <class CellOf>
  __device__ void park(float (&sums)[kReaderTiles][kSlices / 8][4], CellOf cell_of) {
    await_readers();
#pragma unroll
    for (int tile = 0; tile < kReaderTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < kSlices / 4; ++i) {
        reinterpret_cast<float2*>(of[cell_of(tile, i % 2)])[i / 2 * 4 + threadIdx.x % 4] = {
            sums[tile][i / 2][i % 2 * 2], sums[tile][i / 2][i % 2 * 2 + 1]};
      }
    }
    await_readers();
  }

  __device__ void take(int cell, int first_slice, float (&sums)[kPartLanes]) const {
#pragma unroll
    for (int i = 0; i < kPartLanes; i += 4)
      reinterpret_cast<float4&>(sums[i]) = reinterpret_cast<const float4&>(of[cell][first_slice + i]);
  }

  __device__ static void await_readers() { asm volatile("bar.sync 1, %0;" ::"n"(128 * kReaders) : "memory"); }
};

/// A block takes `kSlices` slices: one group, or two full ones.
template <int kSlices>
struct BlockSlices {
  static constexpr int kLanes = kSlices < kMaxLanes ? kSlices : kMaxLanes;
  static constexpr int kGroups = kSlices / kLanes;
  /// Narrow products are too short to hide the making of weights, so a second block runs beside them.
  static constexpr int kBlocksAtOnce = kSlices < kMaxLanes ? 2 : 1;
  /// How many rays or voxels a thread has the registers to finish together.
  static constexpr int kCellsAtOnce = kBlocksAtOnce == 1 ? 3 : 1;

  /// The warpgroup that fills the ring leaves most of its registers to those that read it.
  __device__ static void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kBlocksAtOnce == 1 ? 24 : 32));
  }
  __device__ static void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kBlocksAtOnce == 1 ? 240 : 104));
  }

  static int ring_bytes(int group_rows) { return kGroups * group_rows * kBoxRowBytes + kBoxAlignment; }
  /// For a ring that ParkedSums then replace.
  static int shared_bytes(int group_rows) { return std::max<int>(ring_bytes(group_rows), sizeof(ParkedSums<kSlices>)); }
};

/// Calls `launch(slices of a block as a constant, first group, blocks)` so that all groups are covered.
template <class Function>
void with_block_slices(int lanes, int groups, Function launch) {
  const int pairs = lanes == kMaxLanes ? groups / 2 : 0;
  if (pairs > 0) launch(std::integral_constant<int, 2 * kMaxLanes>(), 0, pairs);
  if (groups > 2 * pairs) with_lanes(lanes, [&](auto slices) { launch(slices, 2 * pairs, groups - 2 * pairs); });
}

}  // namespace tomobatch::gpu
