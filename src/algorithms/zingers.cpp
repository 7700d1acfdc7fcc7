#include "algorithms/zingers.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

constexpr Index kNoiseSample = 8192;  // pixels of a row

int sampled_line_step(Extent scan) {
  return static_cast<int>(ceil_div(scan.lines, ceil_div(kNoiseSample, scan.columns)));
}

Extent noise_sample_of(Extent scan) { return {scan.columns, ceil_div<Index>(scan.lines, sampled_line_step(scan)), 2}; }

}  // namespace

std::size_t noise_evidence_bytes(Extent scan) { return noise_sample_of(scan).bytes(); }

/// Pairs of a level and the variance there.
std::vector<double> noise_evidence(Device& device, const ops::Neighbours& frames, Index slice) {
  constexpr Index kLevels = 8;
  constexpr Index kLeastPixels = 64;      // for a level
  constexpr double kNinthDecile = 1.645;  // of a normal deviate's size; zingers are too few to move it
  const Slab sample = device.make_slab(noise_sample_of(frames.source.extent));
  device.apply(sample, ops::SampleMedians{frames, slice, sampled_line_step(frames.source.extent)});
  const std::vector<float> values = device.download(sample.values, sample.extent.voxels());
  std::vector<std::pair<float, float>> pixels;  // the median, and the distance from it
  for (Index cell = 0; cell < sample.extent.cells(); ++cell) {
    const float median = values[sample.extent.cells() + cell];
    if (is_finite(values[cell] - median)) pixels.emplace_back(median, std::abs(values[cell] - median));
  }
  std::ranges::sort(pixels);

  std::vector<double> figures;
  const Index levels = std::min(kLevels, ceil_div(std::ssize(pixels), kLeastPixels));
  for (Index level = 0; level < levels; ++level) {
    const Range share = even_share(std::ssize(pixels), level, levels);
    const std::span own = std::span(pixels).subspan(share.first, share.count);
    figures.push_back(own[own.size() / 2].first);
    std::ranges::sort(own, {}, &std::pair<float, float>::second);
    figures.push_back(std::pow(own[own.size() * 9 / 10].second / kNinthDecile, 2));
  }
  return figures;
}

ops::ZingerLimit limit_above_noise(const Evidence& evidence) {
  constexpr double kDeviations = 5;
  constexpr float kLeastFactor = 1.1F;
  std::vector<std::pair<double, double>> points;
  for (const auto& [row, figures] : evidence) {
    for (std::size_t at = 0; at < figures.size(); at += 2) points.emplace_back(figures[at], figures[at + 1]);
  }
  if (points.empty()) return {kLeastFactor};
  // Edges scatter too, but only at some levels. So the slope is one that three quarters of them stay below.
  const double least = std::ranges::min(points, {}, &std::pair<double, double>::second).second;
  std::vector<double> slopes;
  slopes.reserve(points.size());
  for (const auto& [level, variance] : points) slopes.push_back(level > 0 ? (variance - least) / level : 0);
  std::ranges::sort(slopes);
  return {kLeastFactor, static_cast<float>(kDeviations * kDeviations * least),
          static_cast<float>(kDeviations * kDeviations * slopes[slopes.size() * 3 / 4])};
}

}  // namespace tomobatch
