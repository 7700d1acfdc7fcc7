#include "algorithms/stripes.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

constexpr Index kMostCountedAngles = 192;  // up to these, counting is quicker than sorting
constexpr int kWidestFixedWindow = 2 * ops::MedianInLine::kMostReach + 1;

void rank_columns(Device& device, const SlabView& source, const SlabView& ranks) {
  if (source.extent.lines <= kMostCountedAngles) {
    device.apply(ranks, ops::RankInColumn{source});
    return;
  }
  constexpr Index kColumnsTogether = 128;
  const Extent columns{kColumnsTogether, 1, ceil_div(source.extent.columns * source.extent.slices, kColumnsTogether)};
  const Buffer<std::uint64_t> keys = device.memory().allocate<std::uint64_t>(source.extent.voxels());
  device.apply(device.make_slab(columns, Field::uniform(0)),
               ops::SortColumn{source, ranks.values, keys.get(), kColumnsTogether});
}

/// The work of a sliding median: a voxel for each segment of each line.
struct Segments {
  Segments(Extent sinograms, int size)
      : length(static_cast<int>(std::min(Index{3} * size, sinograms.columns))),
        extent{ceil_div<Index>(sinograms.columns, length), 1, sinograms.lines * sinograms.slices},
        keys(extent.voxels() * (length + size)) {}

  int length;
  Extent extent;
  Index keys;
};

}  // namespace

Slab bridge_dead_columns(Device& device, const SlabView& sinograms, int widest) {
  const Extent extent = sinograms.extent;
  const Slab live = device.make_slab({extent.columns, 1, extent.slices});
  device.apply(live, ops::ColumnVaries{sinograms});
  std::vector<float> flags = device.download(live.values, live.extent.voxels());
  for (auto line = flags.begin(); line != flags.end(); line += extent.columns) {
    const auto end = line + extent.columns;
    for (auto run = std::find(line, end, 0); run != end; run = std::find(run, end, 0)) {
      const auto after = std::find(run, end, 1);
      // Without noise, the air beside an object and the inside of a centred disc never change either.
      if (run == line || after == end || after - run > widest) std::fill(run, after, 1);
      run = after;
    }
  }
  device.copy(live.values, flags.data(), live.extent.bytes());
  Slab bridged = device.make_slab(extent);
  device.apply(bridged, ops::BridgeGaps{sinograms, live.field()});
  return bridged;
}

std::size_t stripe_removal_bytes(Extent sinograms, int size) {
  const Segments segments(sinograms, size);
  const std::size_t sorting =
      sinograms.lines > kMostCountedAngles ? sinograms.voxels() * (sizeof(std::uint64_t) + 1) : 0;
  const std::size_t sliding =
      size > kWidestFixedWindow ? segments.extent.bytes() + segments.keys * sizeof(std::uint64_t) : 0;
  return 3 * sinograms.bytes() + std::max(sorting, sliding);
}

void remove_stripes(Device& device, const SlabView& sinograms, int size) {
  const Slab bridged = bridge_dead_columns(device, sinograms, size);
  const Slab ranks = device.make_slab(sinograms.extent);
  const Slab sorted = device.make_slab(sinograms.extent);
  rank_columns(device, bridged, ranks);
  device.apply(bridged, ops::MoveToLines{sorted, ranks.field()});
  if (size > kWidestFixedWindow) {
    const Segments segments(sinograms.extent, size);
    const Buffer<std::uint64_t> keys = device.memory().allocate<std::uint64_t>(segments.keys);
    device.apply(device.make_slab(segments.extent, Field::uniform(0)),
                 ops::SlideMedian{sorted, bridged.values, keys.get(), size / 2, segments.length});
  } else {
    device.apply(bridged, ops::MedianInLine{sorted, size / 2});
  }
  device.apply(sinograms, ops::TakeFromLines{bridged, ranks.field()});
}

}  // namespace tomobatch
