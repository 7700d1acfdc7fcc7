#pragma once

#include "backend/device.hpp"
#include "geometry/regrid.hpp"

namespace tomobatch {

/// The slices `wanted` of the turned source.
Slab turn_slab(Device& device, const SlabView& source, const Turn& turn, Range wanted);

/// Makes the slices `wanted` from a source that holds those that `sampling.needs` for them.
Slab sample_slab(Device& device, const SlabView& source, const Sampling& sampling, Range wanted);
/// What that allocates for so many slices.
std::size_t sampling_bytes(const Sampling& sampling, Index slices);

}  // namespace tomobatch
