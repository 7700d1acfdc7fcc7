#include "cuda/voxel/voxel_kernels.hpp"

#include "cuda/runtime/block_reduce.cuh"
#include "cuda/runtime/calls.hpp"

namespace tomobatch::gpu {
namespace {

// A block takes one part of one slice. Its threads load kInFlight values before they use any, to fill the bus.
constexpr int kInFlight = 8;
constexpr int kApplyPart = kThreads * kInFlight;
constexpr int kReducePart = 16 * kApplyPart;
constexpr int kSharedBins = 8192;

Index parts_of(const Extent& extent, Index part) { return ceil_div(extent.cells(), part); }

/// Calls `use(slice, cell, value)` for the calling block's voxels.
template <int kPart, class Use>
__device__ void for_block_voxels(const SlabView& slab, Use use) {
  const auto cells = static_cast<unsigned>(slab.extent.cells());
  const unsigned parts = ceil_div<unsigned>(cells, kPart);
  const Index slice = blockIdx.x / parts;
  const float* values = slab.values + slice * cells;
  const unsigned end = min(cells, (blockIdx.x % parts + 1) * kPart);
  for (unsigned first = blockIdx.x % parts * kPart + threadIdx.x; first < end; first += kApplyPart) {
    float loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) loaded[i] = first + i * kThreads < end ? values[first + i * kThreads] : 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads < end) use(slice, first + i * kThreads, loaded[i]);
    }
  }
}

/// One voxel a thread, for an operation that writes a second array. Its stores would hold up a thread's next loads.
__global__ void __launch_bounds__(kThreads) extrapolate_kernel(const SlabView slab, const ops::Extrapolate op) {
  const Index cell = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (cell >= slab.extent.cells()) return;
  for (Index slice = blockIdx.y; slice < slab.extent.slices; slice += gridDim.y) {
    float& value = slab.values[slice * slab.extent.cells() + cell];
    value = op({.slice = slice, .cell = cell}, value);
  }
}

/// A warp takes a run of one line, so that its threads work out the line once for several voxels each.
constexpr int kStencilWarp = 32;
constexpr int kStencilSteps = 4;
constexpr int kStencilLines = kThreads / kStencilWarp;

template <ops::Stencil Op>
__global__ void __launch_bounds__(kThreads) stencil_kernel(const SlabView slab, const Op op, unsigned runs) {
  const int line = blockIdx.x / runs * kStencilLines + threadIdx.x / kStencilWarp;
  const int first = blockIdx.x % runs * kStencilSteps * kStencilWarp + threadIdx.x % kStencilWarp;
  if (line >= slab.extent.lines) return;
  for (int slice = blockIdx.y; slice < slab.extent.slices; slice += gridDim.y) {
    float* values = slab.values + (slice * slab.extent.lines + line) * slab.extent.columns;
    const auto own = op.line(slice, line);
#pragma unroll
    for (int step = 0; step < kStencilSteps; ++step) {
      const int column = first + step * kStencilWarp;
      if (column < slab.extent.columns) values[column] = own.template step<false>(column, values[column]);
    }
  }
}

template <class Op>
__global__ void __launch_bounds__(kThreads) apply_kernel(const SlabView slab, const Op op, Counter* flagged) {
  const auto columns = static_cast<unsigned>(slab.extent.columns);
  [[maybe_unused]] int flags = 0;
  for_block_voxels<kApplyPart>(slab, [&](Index slice, unsigned cell, float value) {
    const ops::Voxel at{slice, static_cast<int>(cell / columns), static_cast<int>(cell % columns), cell};
    if constexpr (ops::Counting<Op>) flags += op.flags(at, value);
    slab.values[slice * slab.extent.cells() + cell] = op(at, value);
  });
  if constexpr (ops::Counting<Op>) {
    flags = block_sum(flags);
    if (threadIdx.x == 0 && flags != 0) atomicAdd(flagged, flags);
  }
}

/// A thread for each voxel, whose terms are work enough.
template <ops::Summing Op>
__global__ void __launch_bounds__(kThreads) sum_terms_kernel(const SlabView slab, const Op op) {
  const Index voxel = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (voxel >= slab.extent.voxels()) return;
  const Index cell = voxel % slab.extent.cells();
  const ops::Voxel at{voxel / slab.extent.cells(), static_cast<int>(cell / slab.extent.columns),
                      static_cast<int>(cell % slab.extent.columns), cell};
  float sum = 0;
#pragma unroll 8
  for (int term = 0; term < op.terms(); ++term) sum += op.term(at, term);
  slab.values[voxel] = sum;
}

/// Making a weight costs far more than using it, so a thread takes four slices.
__global__ void __launch_bounds__(kThreads) spread_quads_kernel(const SlabView slab, const ops::SpreadToColumns op) {
  const Index quad = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (4 * quad >= slab.extent.voxels()) return;
  const Index ray = 4 * quad / slab.extent.columns;
  const auto own = static_cast<int>(quad % (slab.extent.columns / 4));
  float4 sums{};
  op.for_each_voxel(ray / slab.extent.lines, static_cast<int>(ray % slab.extent.lines),
                    [&](const float* slices, float weight) {
                      const float4 values = __ldg(reinterpret_cast<const float4*>(slices) + own);
                      sums = {fmaf(weight, values.x, sums.x), fmaf(weight, values.y, sums.y),
                              fmaf(weight, values.z, sums.z), fmaf(weight, values.w, sums.w)};
                    });
  reinterpret_cast<float4*>(slab.values)[quad] = sums;
}

__device__ Summary block_summary(const Summary& own) {
  return block_reduce(own, [](Summary a, const Summary& b) {
    a.merge(b);
    return a;
  });
}

__global__ void __launch_bounds__(kThreads) summarize_kernel(const SlabView slab, const Field mask, Summary* parts) {
  Summary own;
  int count = 0;
  for_block_voxels<kReducePart>(slab, [&](Index slice, unsigned cell, float value) {
    if (!is_finite(value) || !mask.keeps(slice, cell)) return;
    const double wide = value;
    own.min = fminf(own.min, value);
    own.max = fmaxf(own.max, value);
    own.sum += wide;
    own.squares = fma(wide, wide, own.squares);
    ++count;
  });
  own.count = count;
  own = block_summary(own);
  if (threadIdx.x == 0) parts[blockIdx.x] = own;
}

__global__ void merge_summaries_kernel(const Summary* parts, Index count, Summary* slices) {
  Summary own;
  for (Index part = threadIdx.x; part < count; part += kThreads) own.merge(parts[blockIdx.x * count + part]);
  own = block_summary(own);
  if (threadIdx.x == 0) slices[blockIdx.x] = own;
}

/// Counts in shared memory if the bins fit there, else straight into the result.
template <bool kShared>
__global__ void __launch_bounds__(kThreads)
    histogram_kernel(const SlabView slab, const Field mask, const Binning* binnings, bool per_slice, Counter* counts) {
  extern __shared__ unsigned block_counts[];
  const Index map = per_slice ? blockIdx.x / ceil_div<Index>(slab.extent.cells(), kReducePart) : 0;
  const Binning binning = binnings[map];
  counts += map * binning.bins;
  if constexpr (kShared) {
    for (int bin = threadIdx.x; bin < binning.bins; bin += kThreads) block_counts[bin] = 0;
    __syncthreads();
  }
  // The hardware merges a warp's increments of one shared counter, so a common value costs no more than others.
  for_block_voxels<kReducePart>(slab, [&](Index slice, unsigned cell, float value) {
    if (!is_finite(value) || !mask.keeps(slice, cell)) return;
    if constexpr (kShared) {
      atomicAdd(&block_counts[binning.bin_of(value)], 1);
    } else {
      atomicAdd(&counts[binning.bin_of(value)], 1);
    }
  });
  if constexpr (kShared) {
    __syncthreads();
    for (int bin = threadIdx.x; bin < binning.bins; bin += kThreads) {
      if (block_counts[bin] != 0) atomicAdd(&counts[bin], block_counts[bin]);
    }
  }
}

/// A block counts kSharedBins of the bins.
__global__ void __launch_bounds__(kThreads)
    count_digits_kernel(const SlabView slab, const Field mask, const Digits digits, Counter* counts) {
  extern __shared__ unsigned block_counts[];
  const int first_bin = blockIdx.y * kSharedBins;
  const int bins = min(kSharedBins, digits.bins() - first_bin);
  for (int bin = threadIdx.x; bin < bins; bin += kThreads) block_counts[bin] = 0;
  __syncthreads();
  for_block_voxels<kReducePart>(slab, [&](Index slice, unsigned cell, float value) {
    if (!is_finite(value) || !mask.keeps(slice, cell)) return;
    const std::uint32_t key = Digits::key_of(value);
    // Without a group, the bin is negative.
    const int bin = digits.group_of(digits.prefix_of(key)) * digits.per_group() + digits.digit_of(key) - first_bin;
    if (bin >= 0 && bin < bins) atomicAdd(&block_counts[bin], 1);
  });
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += kThreads) {
    if (block_counts[bin] != 0) atomicAdd(&counts[first_bin + bin], block_counts[bin]);
  }
}

/// A block counts one slice of one tile, kSharedBins of its bins at a time.
__global__ void __launch_bounds__(kThreads)
    count_tiles_kernel(const SlabView slab, const Field mask, const Tiling tiling, Counter* counts) {
  extern __shared__ unsigned block_counts[];
  const int column = blockIdx.x % tiling.x.count;
  const int row = blockIdx.x / tiling.x.count % tiling.y.count;
  const Index slice = blockIdx.x / tiling.x.count / tiling.y.count;
  const int first_bin = blockIdx.y * kSharedBins;
  const int bins = min(kSharedBins, tiling.bins - first_bin);
  for (int bin = threadIdx.x; bin < bins; bin += kThreads) block_counts[bin] = 0;
  __syncthreads();
  const GreyScale scale = tiling.grey_scale(slice);
  const float* values = slab.values + slice * slab.extent.cells();
#pragma unroll 4
  for (int place = threadIdx.x; place < tiling.x.tile * tiling.y.tile; place += kThreads) {
    const int cell = tiling.y.source_of(row * tiling.y.tile + place / tiling.x.tile) * tiling.x.size +
                     tiling.x.source_of(column * tiling.x.tile + place % tiling.x.tile);
    const float value = __ldg(values + cell);
    const int bin = scale.bin_of(value) - first_bin;
    if (is_finite(value) && mask.keeps(slice, cell) && bin >= 0 && bin < bins) atomicAdd(&block_counts[bin], 1);
  }
  __syncthreads();
  const int z = tiling.first_slice + static_cast<int>(slice);
  for (int bin = threadIdx.x; bin < bins; bin += kThreads) {
    if (block_counts[bin] == 0) continue;
    const auto add_to = [&](int layer) {
      atomicAdd(&counts[tiling.first_bin(column, row, layer) + first_bin + bin], block_counts[bin]);
    };
    add_to(z / tiling.z.tile);
    if (tiling.z.is_mirrored(z)) add_to(tiling.z.count - 1);
  }
}

}  // namespace

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, merge_summaries_kernel) == cudaSuccess) return attributes.ptxVersion;
  cudaGetLastError();
  return 0;
}

void launch_count_digits(Stream stream, SlabView slab, Field mask, const Digits& digits, Counter* counts) {
  const dim3 grid(parts_of(slab.extent, kReducePart) * slab.extent.slices, ceil_div(digits.bins(), kSharedBins));
  const std::size_t shared_bytes = (digits.bins() < kSharedBins ? digits.bins() : kSharedBins) * sizeof(unsigned);
  count_digits_kernel<<<grid, kThreads, shared_bytes, stream>>>(slab, mask, digits, counts);
  check_launch();
}

void launch_count_tiles(Stream stream, SlabView slab, Field mask, const Tiling& tiling, Counter* counts) {
  const dim3 grid(tiling.tiles().cells() * slab.extent.slices, ceil_div(tiling.bins, kSharedBins));
  count_tiles_kernel<<<grid, kThreads, std::min(tiling.bins, kSharedBins) * sizeof(unsigned), stream>>>(slab, mask,
                                                                                                        tiling, counts);
  check_launch();
}

void launch_apply(Stream stream, SlabView slab, const ops::Any& op, Counter* flagged) {
  if (const auto* sort = std::get_if<ops::SortColumn>(&op); sort != nullptr && launch_sort_columns(stream, *sort))
    return;
  if (const auto* spread = std::get_if<ops::SpreadToColumns>(&op); spread != nullptr && slab.extent.columns % 4 == 0) {
    spread_quads_kernel<<<ceil_div<Index>(slab.extent.voxels() / 4, kThreads), kThreads, 0, stream>>>(slab, *spread);
    return check_launch();
  }
  const Index blocks = parts_of(slab.extent, kApplyPart) * slab.extent.slices;
  const auto launch = [&]<class Op>(const Op& chosen) {
    if constexpr (ops::Summing<Op>) {
      sum_terms_kernel<<<ceil_div<Index>(slab.extent.voxels(), kThreads), kThreads, 0, stream>>>(slab, chosen);
    } else if constexpr (ops::Stencil<Op>) {
      const Index runs = ceil_div<Index>(slab.extent.columns, kStencilSteps * kStencilWarp);
      const dim3 grid(runs * ceil_div<Index>(slab.extent.lines, kStencilLines),
                      std::min<Index>(slab.extent.slices, UINT16_MAX));
      stencil_kernel<<<grid, kThreads, 0, stream>>>(slab, chosen, runs);
    } else if constexpr (std::is_same_v<Op, ops::Extrapolate>) {
      const dim3 grid(parts_of(slab.extent, kThreads), std::min<Index>(slab.extent.slices, UINT16_MAX));
      extrapolate_kernel<<<grid, kThreads, 0, stream>>>(slab, chosen);
    } else {
      apply_kernel<<<blocks, kThreads, 0, stream>>>(slab, chosen, flagged);
    }
  };
  std::visit(launch, op);
  check_launch();
}

Index summary_parts(const Extent& extent) { return parts_of(extent, kReducePart); }

void launch_summarize(Stream stream, SlabView slab, Field mask, Summary* parts, Summary* slices) {
  summarize_kernel<<<summary_parts(slab.extent) * slab.extent.slices, kThreads, 0, stream>>>(slab, mask, parts);
  check_launch();
  merge_summaries_kernel<<<slab.extent.slices, kThreads, 0, stream>>>(parts, summary_parts(slab.extent), slices);
  check_launch();
}

void launch_histogram(Stream stream, SlabView slab, Field mask, const Binning* binnings, bool per_slice, int bins,
                      Counter* counts) {
  const Index blocks = parts_of(slab.extent, kReducePart) * slab.extent.slices;
  if (bins <= kSharedBins) {
    histogram_kernel<true>
        <<<blocks, kThreads, bins * sizeof(unsigned), stream>>>(slab, mask, binnings, per_slice, counts);
  } else {
    histogram_kernel<false><<<blocks, kThreads, 0, stream>>>(slab, mask, binnings, per_slice, counts);
  }
  check_launch();
}

}  // namespace tomobatch::gpu
