#include "algorithms/landmarks.hpp"

#include <algorithm>
#include <numeric>

#include "algorithms/exact_sum.hpp"

namespace tomobatch::landmarks {
namespace {

constexpr std::size_t kLandmarks = kPercentiles.size();

double scaled(std::span<const double> values, std::size_t which) {
  return (values[which] - values.front()) / (values.back() - values.front()) * 100;
}

/// The least float that is not below the value.
float rounded_up(double value) {
  const auto nearest = static_cast<float>(value);
  return nearest < value ? std::nextafter(nearest, INFINITY) : nearest;
}

}  // namespace

Counts share_of_standard(std::span<const double> landmarks) {
  Counts sums(kLandmarks * exact_sum::kDigits + 1);  // and the number of volumes
  if (landmarks.empty() || landmarks.front() == landmarks.back()) return sums;
  for (std::size_t which = 0; which < kLandmarks; ++which)
    exact_sum::add(exact_sum::nth(sums, which), scaled(landmarks, which));
  sums.back() = 1;
  return sums;
}

std::vector<double> standard_of(std::span<const std::uint64_t> shares) {
  std::vector<double> standard(kLandmarks);
  for (std::size_t which = 0; which < kLandmarks; ++which) {
    standard[which] = shares.back() == 0
                          ? scaled(kPercentiles, which)
                          : static_cast<double>(exact_sum::total(exact_sum::nth(shares, which)) / shares.back());
  }
  return standard;
}

ops::MapPiecewise map_onto(std::span<const double> landmarks, std::span<const double> standard) {
  std::vector<std::pair<double, double>> knots;
  for (auto first = landmarks.begin(); first != landmarks.end();) {
    const auto end = std::upper_bound(first, landmarks.end(), *first);
    const std::span equals = standard.subspan(first - landmarks.begin(), end - first);
    knots.emplace_back(*first, std::accumulate(equals.begin(), equals.end(), 0.0) / static_cast<double>(equals.size()));
    first = end;
  }
  ops::MapPiecewise map{};
  const Index last_piece = std::max<Index>(0, std::ssize(knots) - 2);
  for (Index piece = 0; piece < std::ssize(map.pieces); ++piece) {
    const Index own = std::min(piece, last_piece);
    const auto [from, level] = knots[own];
    const double slope = knots.size() == 1 ? 0 : (knots[own + 1].second - level) / (knots[own + 1].first - from);
    const float start = rounded_up(from);
    map.pieces[piece] = {start, static_cast<float>(level + (start - from) * slope),
                         static_cast<float>(std::min<double>(slope, FLT_MAX))};
  }
  return map;
}

}  // namespace tomobatch::landmarks
