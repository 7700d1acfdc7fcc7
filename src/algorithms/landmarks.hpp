#pragma once

#include "algorithms/percentiles.hpp"

// The histogram standardization of Nyul and Udupa (1999).
namespace tomobatch::landmarks {

constexpr std::array<double, ops::MapPiecewise::kKnots> kPercentiles{1, 10, 20, 30, 40, 50, 60, 70, 80, 90, 99};

/// A volume's share of the standard, which adds up exactly. It is zero for landmarks that are absent or all equal.
Counts share_of_standard(std::span<const double> landmarks);
/// If no volume had a share, that of evenly spread values.
std::vector<double> standard_of(std::span<const std::uint64_t> shares);

/// Equal landmarks merge, at the mean of their standards.
ops::MapPiecewise map_onto(std::span<const double> landmarks, std::span<const double> standard);

}  // namespace tomobatch::landmarks
