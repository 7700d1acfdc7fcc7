#include "algorithms/paganin.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "backend/host_fourier.hpp"

namespace tomobatch {
namespace {

using TapRun = ops::FilterSlices::Run;
constexpr int kTapRun = ops::FilterSlices::kRun;

/// The taps along one axis, from the middle outwards, for a frequency along the other.
class PaganinTaps {
 public:
  explicit PaganinTaps(double decay) : decay_(decay) {}

  /// `level` is 1 + (2 pi decay f)^2 of that frequency. The taps end where what follows would change an edge, or white
  /// noise, by less than 5e-5 of its height.
  std::vector<double> at(double level) {
    // The response has a kink at the highest frequency, whose ringing needs room too.
    int length = level < 4 ? 1024 : 256;
    while (length < 40 * decay_ / std::sqrt(level)) length *= 4;
    std::vector<fourier::Points<double, 1>> points(length);
    for (int frequency = 0; frequency < length; ++frequency) {
      const double turn = kTurn * decay_ * std::min(frequency, length - frequency) / length;
      points[fourier::reversed_digits(frequency, length)].set(0, {1 / (length * (level + turn * turn)), 0});
    }
    transforms_.try_emplace(length, length).first->second.inverse(points.data());

    int reach = length / 2 - 1;
    for (double sum = 0, squares = 0; reach > 0; --reach) {
      sum += points[reach].re[0], squares += 2 * points[reach].re[0] * points[reach].re[0];
      if (std::abs(sum) > 4e-5 || std::sqrt(squares) > 5e-5) break;
    }
    std::vector<double> taps(reach + 1);
    for (int distance = 0; distance <= reach; ++distance) taps[distance] = points[distance].re[0];
    return taps;
  }

 private:
  double decay_;
  std::map<int, fourier::HostTransform<double>> transforms_;
};

int reach_of(double decay) { return static_cast<int>(PaganinTaps(decay).at(1).size()) - 1; }

LineSegments cheapest_segments(int columns, int margin) {
  const auto cost = [](LineSegments segments) { return Index{segments.count()} * segments.length; };
  LineSegments best{columns, margin, ConvolutionPlan::kLongest};
  for (LineSegments other = best; other.length >= ConvolutionPlan::kShortest && other.step() > 0; other.length /= 4)
    best = cost(other) <= cost(best) ? other : best;
  return best;
}

}  // namespace

PaganinFilter::PaganinFilter(Extent scan, double decay_columns, double decay_rows)
    : segments_(cheapest_segments(static_cast<int>(scan.columns), reach_of(decay_columns))),
      decay_columns_(decay_columns),
      decay_rows_(decay_rows),
      reach_(static_cast<int>(std::min<Index>(reach_of(decay_rows), scan.slices - 1))) {
  // So few that the rows which most taps reach stay in a GPU's cache.
  constexpr Index kFloatsAtOnce = 1 << 17;
  const Index pairs = kFloatsAtOnce / segments_.spectra_of(2, 1).cells();
  lines_at_once_ = 2 * std::clamp<Index>(pairs, 1, ceil_div<Index>(scan.lines, 16));
}

std::size_t PaganinFilter::working_bytes(Index rows, Index wanted) const {
  return segments_.spectra_of(lines_at_once_, rows + wanted).bytes() + Extent{segments_.length, reach_ + 2, 1}.bytes();
}

void PaganinFilter::apply(Device& device, const SlabView& rows, Range wanted) const {
  const int length = segments_.length;
  PaganinTaps source(decay_rows_);
  std::vector<std::vector<double>> by_frequency;
  for (int frequency = 0; frequency <= length / 2; ++frequency) {
    const double turn = kTurn * decay_columns_ * frequency / length;
    std::vector<double>& own = by_frequency.emplace_back(source.at(1 + turn * turn));
    own.resize(std::min<std::size_t>(own.size(), reach_ + 1));
    // The last tap takes the weight of all beyond it. That is exact where those would fall on a repeated edge.
    own[0] /= 2;
    own.back() += 0.5 / (1 + turn * turn) - std::accumulate(own.begin(), own.end(), 0.0);
  }
  std::vector<TapRun> runs;
  std::vector<float> taps;
  for (int first = 0; first < length; first += kTapRun) {
    TapRun& run = runs.emplace_back(TapRun{static_cast<int>(taps.size()), 0});
    for (int column = 0; column < kTapRun; ++column) {
      const std::vector<double>& own = by_frequency[std::min(first + column, length - first - column)];
      run.reach = std::max(run.reach, static_cast<int>(own.size()) - 1);
      taps.resize(run.first_tap + (run.reach + 1) * kTapRun);
      for (std::size_t distance = 0; distance < own.size(); ++distance)
        taps[run.first_tap + distance * kTapRun + column] = static_cast<float>(own[distance] / length);
    }
  }
  const Buffer<TapRun> stored_runs = device.upload<TapRun>(runs);
  const Buffer<float> stored_taps = device.upload<float>(taps);

  const Slab spectra = device.make_slab(segments_.spectra_of(lines_at_once_, rows.extent.slices));
  const Slab filtered = device.make_slab(segments_.spectra_of(lines_at_once_, wanted.count));
  for (const Range lines : cut({0, rows.extent.lines}, lines_at_once_)) {
    const SlabView before{spectra.values, segments_.spectra_of(lines.count, rows.extent.slices)};
    const SlabView after{filtered.values, segments_.spectra_of(lines.count, wanted.count)};
    device.transform({segments_, rows, static_cast<int>(lines.first), before, false});
    device.apply(after, ops::FilterSlices{before, wanted.first, stored_runs.get(), stored_taps.get()});
    device.transform({segments_, rows.slices(wanted), static_cast<int>(lines.first), after, true});
  }
}

}  // namespace tomobatch
