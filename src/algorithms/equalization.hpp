#pragma once

#include <cstdint>
#include <span>

#include "backend/device.hpp"

namespace tomobatch {

/// Replaces each value by its histogram's cumulative share, interpolated at the centres of the bins.
/// There is one binning for the slab or one for each slice, and `counts` holds their histograms in a row.
void equalize(Device& device, SlabView slab, std::span<const Binning> binnings, std::span<const std::uint64_t> counts);

/// Equalizes each slice by its own histogram, taken of the finite voxels that the mask keeps.
void equalize_slices(Device& device, SlabView slab, Field mask, int bins);

}  // namespace tomobatch
