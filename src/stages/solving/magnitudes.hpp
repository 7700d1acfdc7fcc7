#pragma once

#include <algorithm>
#include <numeric>

#include "stages/common/piece.hpp"

// Where slices are coupled, all slabs must scale their halves alike to have the same bits. A round finds that scale.
namespace tomobatch {

constexpr int kLeastExponent = -149;

/// A tally's counts: how many slices have each exponent in their largest value.
inline std::vector<std::uint64_t> count_magnitudes(std::span<const Summary> slices) {
  std::vector<std::uint64_t> counts(FLT_MAX_EXP - kLeastExponent);
  for (const Summary& slice : slices) {
    if (slice.magnitude() > 0) ++counts[std::ilogb(slice.magnitude()) - kLeastExponent];
  }
  return counts;
}

/// A bound on all values. Nothing if a few slices reach so far above the others that halves cannot hold both.
inline std::optional<float> magnitude_for_halves(const Tally& tally) {
  constexpr Index kExponentsHeld = 12;
  const std::vector<std::uint64_t>& counts = tally.counts;
  const Index end = counts.rend() - std::find_if(counts.rbegin(), counts.rend(), [](auto count) { return count > 0; });
  const auto below = [&](Index place) { return std::reduce(counts.begin(), counts.begin() + place); };
  if (end == 0 || end == std::ssize(counts) || 2 * below(std::max<Index>(0, end - kExponentsHeld)) >= below(end))
    return std::nullopt;
  return std::ldexp(1.0F, static_cast<int>(end) + kLeastExponent);
}

}  // namespace tomobatch
