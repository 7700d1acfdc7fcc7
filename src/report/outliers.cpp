#include "report/outliers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tomobatch {
namespace {

constexpr std::size_t kLeastPeers = 5;
constexpr double kDeviations = 5;
constexpr double kDeviationPerMad = 1.4826;  // of a normal distribution

// Where results are nearly alike, the scatter alone would mark differences that nobody can see.
constexpr double kLeastColumns = 2;
constexpr double kLeastDecibels = 1;
constexpr double kLeastSimilarity = 0.02;
constexpr double kLeastShare = 0.1;
constexpr double kLeastShareOfRange = 0.01;  // of the mean
constexpr double kLeastShareOfRangeAtEnds = 0.25;

using Peers = std::vector<std::size_t>;

/// NaN if there are no values.
double median_among(std::vector<double> values) {
  if (values.empty()) return NAN;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

/// Without NaN.
std::vector<double> values_among(std::span<const ResultRow> rows, const Peers& peers, Figure figure) {
  std::vector<double> values;
  for (const std::size_t row : peers) {
    if (const double value = rows[row].facts.value(figure).value_or(NAN); !std::isnan(value)) values.push_back(value);
  }
  return values;
}

bool is_extreme(Figure figure) { return figure == Figure::min || figure == Figure::max; }

double least_difference(Figure figure, double median, double data_range) {
  if (figure == Figure::center) return kLeastColumns;
  if (figure == Figure::psnr) return kLeastDecibels;
  if (figure == Figure::ssim) return kLeastSimilarity;
  if (is_extreme(figure)) return kLeastShareOfRangeAtEnds * data_range;
  return std::max(kLeastShare * std::abs(median), figure == Figure::mean ? kLeastShareOfRange * data_range : 0);
}

void mark_outliers(std::span<const ResultRow> rows, const Peers& peers, Outliers& outliers) {
  const double data_range =
      median_among(values_among(rows, peers, Figure::max)) - median_among(values_among(rows, peers, Figure::min));
  // One voxel decides an extreme, so those count only where nothing tells more.
  const bool has_errors =
      !values_among(rows, peers, Figure::residual).empty() || !values_among(rows, peers, Figure::rmse).empty();
  for (const Figure figure : kFigures) {
    if (is_extreme(figure) && has_errors) continue;
    std::vector<double> values = values_among(rows, peers, figure);
    if (values.size() < kLeastPeers) continue;
    const double median = median_among(values);
    if (std::isnan(median)) continue;
    // An exact result has an infinite PSNR, and most may be exact.
    const auto distance = [&](double value) { return value == median ? 0 : std::abs(value - median); };
    std::ranges::transform(values, values.begin(), distance);
    const double limit =
        std::max(kDeviations * kDeviationPerMad * median_among(values), least_difference(figure, median, data_range));
    for (const std::size_t row : peers) {
      const std::optional<double> value = rows[row].facts.value(figure);
      if (value && !(distance(*value) <= limit)) outliers[row][figure] = median;
    }
  }
}

}  // namespace

Outliers find_outliers(std::span<const ResultRow> rows) {
  std::map<std::vector<std::string_view>, Peers> by_combination;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::vector<std::string_view> combination;
    for (const auto& [key, value] : rows[row].swept) combination.emplace_back(value);
    by_combination[combination].push_back(row);
  }
  Outliers outliers(rows.size());
  for (const auto& [combination, peers] : by_combination) mark_outliers(rows, peers, outliers);
  return outliers;
}

std::string outlier_rule(bool is_sweep) {
  return fmt::format(
      "A value is marked as an outlier if it lies more than {} robust deviations ({} times the median absolute "
      "deviation) from the median of {}, of which there must be at least {}. It must also differ by more than {} "
      "columns "
      "(center), {} dB (psnr), {} (ssim) or {:g}% of the median (the others), and the mean by {:g}% of the usual "
      "range. "
      "min and max count only without a residual or scores, from {:g}% of that range on.",
      kDeviations, kDeviationPerMad, is_sweep ? "the results with the same swept values" : "all results", kLeastPeers,
      kLeastColumns, kLeastDecibels, kLeastSimilarity, 100 * kLeastShare, 100 * kLeastShareOfRange,
      100 * kLeastShareOfRangeAtEnds);
}

}  // namespace tomobatch
