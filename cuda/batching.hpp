#pragma once

#include "backend/projector.hpp"

// How the GPU's projectors group slices, and what memory that takes. This needs no CUDA, so that a job for a GPU
// can be planned on a login node.
namespace tomobatch::gpu {

Index next_batch(Precision precision, Index slices);
int lanes_for(Precision precision, Index batch);
std::size_t operand_bytes(Precision precision);
std::size_t projector_bytes(const ProjectorSetup& setup, Index slices);

}  // namespace tomobatch::gpu
