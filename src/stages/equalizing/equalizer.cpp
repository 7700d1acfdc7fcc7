#include "stages/equalizing/equalizer.hpp"

#include "backend/slabs.hpp"

namespace tomobatch {

Equalizer::Equalizer(const PlanContext& context, const std::string& method, int bins, bool needs_range,
                     int method_rounds)
    : Stage(context.input),
      counted_(context, traits_, CountedVoxels::Use::also_in_run),
      group_("equalize" + context.suffix),
      bins_(bins),
      by_slice_(context.settings.text("scope") == "slice") {
  if (const std::vector<double> given = context.settings.numbers("percentiles"); !given.empty())
    percentiles_ = PercentileSearch::for_range(given[0], given[1]);
  range_rounds_ = !needs_range ? 0 : percentiles_ ? percentiles_->rounds() : 1;
  traits_.rounds = by_slice_ ? 0 : range_rounds_ + method_rounds;
  traits_.spans_batch = context.settings.text("scope") == "batch";
  traits_.resolved["method"] = Value::scalar(method);
  const auto sizes = [&](Index last) {
    return by_slice_ ? std::vector{output().extent.slices, last} : std::vector{last};
  };
  traits_.tables.push_back({group_ + "/histogram", sizes(bins), ElementType::uint64});
  traits_.tables.push_back({group_ + "/edges", sizes(bins + 1), ElementType::float64});
}

void Equalizer::add_map(std::vector<Index> sizes) {
  if (by_slice_) sizes.insert(sizes.begin(), output().extent.slices);
  traits_.tables.push_back({group_ + "/map", std::move(sizes)});
}

std::size_t Equalizer::working_bytes(const DeviceModel& /*model*/, Workload load) const {
  return std::max(method_bytes(load), percentiles_ ? percentiles_->bytes() : 0) + load.input * sizeof(Binning);
}

Tally Equalizer::gather(Device& device, const Piece& piece) const {
  const auto round = static_cast<int>(piece.tallies.size());
  if (round >= range_rounds_) return gather_for_method(device, piece, round - range_rounds_);
  if (percentiles_)
    return {.counts = percentiles_->count(device, piece.data, mask_of(piece), counts_of(piece.tallies))};
  const Summary all = summarize_all(device, piece.data, mask_of(piece));
  return {all.min, all.max};
}

Interval<double> Equalizer::range_of(const std::vector<double>& ends) {
  return ends.empty() ? Interval<double>{INFINITY, -INFINITY} : Interval<double>{ends[0], ends[1]};
}

Equalizer::Ranges Equalizer::ranges_of(Device& device, const Piece& piece) const {
  if (!by_slice_ && percentiles_)
    return {range_of(percentiles_->values(counts_of(std::span(piece.tallies).first(range_rounds_))))};
  if (!by_slice_) return {{piece.tallies[0].low, piece.tallies[0].high}};
  std::vector<Tally> slices(piece.slices.count);
  Ranges ranges;
  if (!percentiles_) {
    for (const Piece* member : piece.group) {
      const std::vector<Summary> own = device.summarize(member->data, mask_of(*member));
      for (std::size_t slice = 0; slice < slices.size(); ++slice) slices[slice].merge({own[slice].min, own[slice].max});
    }
    for (const Tally& slice : slices) ranges.push_back({slice.low, slice.high});
    return ranges;
  }
  for (Index slice = 0; slice < piece.slices.count; ++slice) {
    ranges.push_back(range_of(percentiles_->find([&](const PercentileSearch::Rounds& earlier) {
      Tally all;
      for (const Piece* member : piece.group)
        all.merge({.counts = percentiles_->count(device, member->data.slices({slice, 1}),
                                                 mask_of(*member).from_slice(slice), earlier)});
      return all.counts;
    })));
  }
  return ranges;
}

void Equalizer::doubt_percentiles(Device& device, Piece& piece) const {
  const Ranges ranges = ranges_of(device, piece);
  if (std::ranges::none_of(ranges, [](const Interval<double>& range) { return range.low == range.high; })) return;
  const std::vector<Summary> slices = device.summarize(piece.data, mask_of(piece));
  for (std::size_t slice = 0; slice < slices.size(); ++slice) {
    const auto [low, high] = ranges[by_slice_ ? slice : 0];
    if (low != high || !(slices[slice].min < low || slices[slice].max > high)) continue;
    piece.note(
        "equalize: both percentiles fall on one value, so all that differs from it loses its contrast. Widen them, or "
        "mask the background. Slices",
        1);
  }
}

void Equalizer::run(RunContext& context, std::span<Piece* const> pieces) const {
  for (Piece* piece : pieces) {
    if (!by_slice_ && range_rounds_ > 0) {
      const Interval<double> range = ranges_of(context.device, *piece)[0];
      piece->note("equalize: slices of a volume with no finite, unmasked voxel to count",
                  range.low > range.high ? piece->slices.count : 0);
    }
    if (percentiles_ && range_rounds_ > 0) doubt_percentiles(context.device, *piece);
    map(context, *piece);
  }
}

void Equalizer::store(Piece& piece, const Counts& counts, std::span<const Binning> binnings,
                      const std::vector<float>& maps) const {
  if (!by_slice_ && piece.slices.first > 0) return;
  for (auto first = counts.begin(); first != counts.end() && !percentiles_; first += bins_) {
    const std::uint64_t total = std::reduce(first, first + bins_);
    if (const std::uint64_t others = total - *std::max_element(first, first + bins_);
        others > 0 && others * 1000 < total)
      piece.note(
          "equalize: nearly all voxels share one bin. If outliers are the cause, set percentiles: [0.1, 99.9]; if a "
          "background is, give a mask",
          Piece::kUncounted);
  }
  std::vector<double> edges;
  for (const Binning& binning : binnings) {
    for (int edge = 0; edge <= bins_; ++edge) edges.push_back(binning.edge(edge));
  }
  const auto first = [&](const auto& values) { return piece.slices.first * std::ssize(values) / std::ssize(binnings); };
  piece.store(group_ + "/histogram", first(counts), counts);
  piece.store(group_ + "/edges", first(edges), edges);
  piece.store(group_ + "/map", first(maps), maps);
}

}  // namespace tomobatch
