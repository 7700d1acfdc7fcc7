#pragma once

#include "backend/projector.hpp"

// How the GPU's projectors group slices, and what memory that takes. This needs no CUDA, so that a job for a GPU
// can be planned on a login node.
namespace tomobatch::gpu {

Index next_batch(Precision precision, Index slices);
/// How many views of a run of bands have their sums in memory at once. A padded batch has room for fewer, if all is to
/// stay within 1.75 times its data. That changes no bits.
Index summed_views(const Scan& scan, Index views, Index run_views, Index batch);
/// The slices that have such sums, padding included. A single one is not padded, because it sets the least
/// `gpu_memory` that a job runs in.
Index summed_lanes(Index batch);
int lanes_for(Precision precision, Index batch);
std::size_t operand_bytes(Precision precision);
/// The power of two that brings `magnitude` to just under 2^14: a quarter of a half's range, with all of its
/// precision left for the far smaller values that are typical.
float scale_for(float magnitude);

std::size_t projector_bytes(const ProjectorSetup& setup, Index slices);

}  // namespace tomobatch::gpu
