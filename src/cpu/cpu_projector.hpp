#pragma once

#include <memory>

#include "backend/projector.hpp"

namespace tomobatch::cpu {

/// Computes in float32 whatever the setup's precision.
std::unique_ptr<Projector> make_cpu_projector(MemoryPool& memory, int threads, const ProjectorSetup& setup);
std::size_t projector_bytes(const ProjectorSetup& setup, Index slices);

}  // namespace tomobatch::cpu
