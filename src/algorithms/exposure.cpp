#include "algorithms/exposure.hpp"

#include <algorithm>
#include <numeric>

#include "backend/slabs.hpp"

namespace tomobatch {
namespace {

constexpr Index kPeriods = 8;  // of a scan
constexpr Index kStrips = 4;   // of columns, two at each side

// A row's figures for transmissions. The levels are by period and strip.
enum TransmissionFigure { kSpikes, kDips, kStripLevels };

double count_spikes(Device& device, const SlabView& sinogram, float sign) {
  const Slab counts = device.make_slab(
      {ceil_div<Index>(sinogram.extent.columns - 2, ops::CountSpikes::kRun), sinogram.extent.lines - 2, 1});
  device.apply(counts, ops::CountSpikes{sinogram, sign});
  return summarize_all(device, counts).sum;
}

/// Among a few photons, equal neighbours and a count well above them happen by chance.
bool has_few_counts(Device& device, const SlabView& sinogram) {
  const Index columns = sinogram.extent.columns;
  const std::vector<float> lines = device.download(sinogram.values, 2 * columns);
  Index rough = 0;
  for (Index i = 1; i < std::ssize(lines); ++i)
    rough += std::abs(lines[i] - lines[i - 1]) > 0.15F * (lines[i] + lines[i - 1]) ? 1 : 0;
  return 4 * rough > std::ssize(lines);
}

bool row_drifts(std::span<const double> levels) {
  std::array<double, kPeriods> common{};
  std::array<double, kStrips> usual{};
  for (Index i = 0; i < std::ssize(levels); ++i)
    common[i / kStrips] += levels[i] / kStrips, usual[i % kStrips] += levels[i] / kPeriods;
  const double mean = std::reduce(common.begin(), common.end()) / kPeriods;
  const auto [low, high] = std::ranges::minmax(common);
  // An object that reaches the edges differs from strip to strip, and is back where it was after half a turn.
  for (Index i = 0; i < std::ssize(levels); ++i) {
    if (!(std::abs(levels[i] - usual[i % kStrips] - common[i / kStrips] + mean) < 0.2 * (high - low))) return false;
  }
  return std::abs(common.back() - common.front()) > std::max(0.02, 0.6 * (high - low)) && low < 1.05 && high > 0.95 &&
         std::ranges::max(usual) - std::ranges::min(usual) < 0.05;
}

}  // namespace

Evidence transmission_evidence(Device& device, const Sinograms& sinograms, Index rows) {
  const auto [columns, lines, slices] = sinograms.data.extent;
  if (columns < 16 || lines < 2 * kPeriods) return {};
  LineBlends periods{.lines = kPeriods};
  const Index each = std::min<Index>(32, lines / kPeriods);
  for (Index period = 0; period < kPeriods; ++period) {
    for (Index i = 0; i < each; ++i)
      periods.shares.push_back(
          {static_cast<int>(period * (lines - each) / (kPeriods - 1) + i), 1 / static_cast<float>(each)});
  }
  const Index strip = std::max<Index>(2, columns / 64);
  Evidence evidence = blend_rows(device, sinograms, RowSample(rows, 16), periods, 1);
  for (auto& [row, figures] : evidence) {
    const std::vector<double> levels = std::move(figures);
    const double spikes = count_spikes(device, sinograms.row(row), 1);
    figures = {0, 0};
    if (spikes > 0 && !has_few_counts(device, sinograms.row(row)))
      figures = {spikes, count_spikes(device, sinograms.row(row), -1)};
    for (Index period = 0; period < kPeriods; ++period) {
      for (const Index first : {Index{0}, strip, columns - 2 * strip, columns - strip}) {
        const auto own = levels.begin() + period * columns + first;
        figures.push_back(std::accumulate(own, own + strip, 0.0) / static_cast<double>(strip));
      }
    }
  }
  return evidence;
}

bool shows_zingers(const Evidence& evidence, Extent scan) {
  double spikes = 0;
  double dips = 0;
  for (const auto& [row, figures] : evidence) spikes += figures[kSpikes], dips += figures[kDips];
  return spikes >= std::max({3.0, 4 * dips, 1e-5 * static_cast<double>(scan.cells() * std::ssize(evidence))});
}

bool shows_drift(const Evidence& evidence) {
  const Index drifting = std::ranges::count_if(
      evidence, [](const auto& row) { return row_drifts(std::span(row.second).subspan(kStripLevels)); });
  return 3 * drifting > std::ssize(evidence);
}

/// The mean flat and dark, the dimmest and brightest dark frame, and the share of columns that are below their dark.
std::vector<double> dark_evidence(Device& device, const SlabView& counts, const SlabView& dark_frames, Field flat,
                                  Field dark) {
  const auto mean_of = [](const Summary& summary) { return summary.sum / static_cast<double>(summary.count); };
  const Extent line{counts.extent.columns, 1, 1};
  const double flat_level = mean_of(summarize_all(device, device.make_slab(line, flat)));
  const double dark_level = mean_of(summarize_all(device, device.make_slab(line, dark)));
  double dimmest = dark_level;
  double brightest = dark_level;
  if (dark_frames.values != nullptr) {
    const SlabView frames{dark_frames.values, {dark_frames.extent.columns, 1, dark_frames.extent.lines}};
    for (const Summary& frame : device.summarize(frames, Field::uniform(1)))
      dimmest = std::fmin(dimmest, mean_of(frame)), brightest = std::fmax(brightest, mean_of(frame));
  }
  const Slab shortfall = device.make_slab(line);
  device.apply(shortfall, ops::MeanOfLines{counts.values, counts.extent});
  device.apply(shortfall, ops::SubtractFrom{dark});
  const Index below = std::ranges::count_if(device.download(shortfall.values, line.columns),
                                            [&](float value) { return value > 0.05 * (flat_level - dark_level); });
  return {flat_level, dark_level, dimmest, brightest, static_cast<double>(below) / static_cast<double>(line.columns)};
}

bool shows_lit_darks(const Evidence& evidence) {
  // Rows that the beam misses have flats like their darks.
  const auto row = std::ranges::max_element(evidence, {}, [](const auto& own) { return own.second[0]; });
  if (row == evidence.end() || !(row->second[0] > 0)) return false;
  const double flat = row->second[0];
  const double span = flat - row->second[2];
  const auto is_below_dark = [&](const auto& own) { return own.second[4] > 0.05 && own.second[0] > 0.8 * flat; };
  return row->second[1] > 0.6 * flat || row->second[3] - row->second[2] > 0.25 * span ||
         std::ranges::any_of(evidence, is_below_dark);
}

}  // namespace tomobatch
