#pragma once

#include <span>

#include "algorithms/percentiles.hpp"

namespace tomobatch {

/// The cumulative share at each bin.
std::vector<float> equalizing_levels(std::span<const std::uint64_t> counts);

/// For each bin, the value at which the reference has the same cumulative share as the bin has in its middle.
std::vector<float> matching_levels(std::span<const std::uint64_t> counts, const Binning& reference_binning,
                                   std::span<const std::uint64_t> reference);

/// floor(255 (cdf[v] - cdf[0]) / (1 - cdf[0])) for 256 grey levels. If all are black, nothing changes.
std::vector<float> classic_levels(std::span<const std::uint64_t> counts);

/// Interpolates between levels that stand at the centres of the bins. There is one binning for the slab or one for
/// each slice, and `levels` holds theirs in a row.
void map_levels(Device& device, SlabView slab, std::span<const Binning> binnings, std::span<const float> levels);

}  // namespace tomobatch
