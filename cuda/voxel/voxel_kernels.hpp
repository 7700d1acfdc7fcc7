#pragma once

#include "backend/all_ops.hpp"
#include "backend/convolution.hpp"
#include "backend/line_spectra.hpp"
#include "cuda/runtime/stream.hpp"

// Kernels that pass once over a slab. All pointers are to device memory.
namespace tomobatch::gpu {

using Counter = unsigned long long;  // what atomicAdd takes

/// The architecture, such as 80, that the kernels which the current card runs were compiled for; 0 if it can run none.
int compiled_architecture();

/// An operation that counts adds to `flagged`.
void launch_apply(Stream stream, SlabView slab, const ops::Any& op, Counter* flagged);

/// Does nothing, and says so, if a column is too long for one block.
bool launch_sort_columns(Stream stream, const ops::SortColumn& op);

void launch_convolve(Stream stream, const Convolution& convolution);
void launch_transform(Stream stream, const LineTransform& lines);

/// How many parts of each slice are summarized on their own.
Index summary_parts(const Extent& extent);
void launch_summarize(Stream stream, SlabView slab, Field mask, Summary* parts, Summary* slices);

/// Adds to `counts`, which has `bins` entries for each binning.
void launch_histogram(Stream stream, SlabView slab, Field mask, const Binning* binnings, bool per_slice, int bins,
                      Counter* counts);

void launch_count_digits(Stream stream, SlabView slab, Field mask, const Digits& digits, Counter* counts);
void launch_count_tiles(Stream stream, SlabView slab, Field mask, const Tiling& tiling, Counter* counts);

}  // namespace tomobatch::gpu
