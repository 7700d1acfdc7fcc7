// ops::SortColumn with a block for each column.
#include <cub/block/block_radix_sort.cuh>

#include "cuda/runtime/calls.hpp"
#include "cuda/voxel/voxel_kernels.hpp"

namespace tomobatch::gpu {
namespace {

template <int kBlockThreads, int kEach>
__global__ void __launch_bounds__(kBlockThreads) rank_kernel(const SlabView source, float* ranks) {
  constexpr int kDigitBits = kBlockThreads <= 256 ? 6 : 4;  // whose counters fit the shared memory of any card
  using Sort = cub::BlockRadixSort<unsigned, kBlockThreads, kEach, unsigned short, kDigitBits>;
  __shared__ typename Sort::TempStorage room;
  const Index columns = source.extent.columns;
  const Index first = blockIdx.x / columns * source.extent.cells() + blockIdx.x % columns;
  unsigned keys[kEach];
  unsigned short lines[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    lines[i] = threadIdx.x * kEach + i;
    keys[i] = lines[i] < source.extent.lines ? ops::SortKeys::of(source.values[first + lines[i] * columns], 0) >> 32U
                                             : UINT_MAX;
  }
  Sort(room).Sort(keys, lines);  // which is stable
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (lines[i] < source.extent.lines) ranks[first + lines[i] * columns] = threadIdx.x * kEach + i;
  }
}

template <int kBlockThreads, int kEach>
bool launch_if_it_holds(Stream stream, const ops::SortColumn& op) {
  const Extent& extent = op.source.extent;
  if (extent.lines > kBlockThreads * kEach) return false;
  rank_kernel<kBlockThreads, kEach><<<extent.columns * extent.slices, kBlockThreads, 0, stream>>>(op.source, op.ranks);
  check_launch();
  return true;
}

}  // namespace

bool launch_sort_columns(Stream stream, const ops::SortColumn& op) {
  return launch_if_it_holds<64, 15>(stream, op) || launch_if_it_holds<128, 15>(stream, op) ||
         launch_if_it_holds<256, 15>(stream, op) || launch_if_it_holds<512, 21>(stream, op);
}

}  // namespace tomobatch::gpu
