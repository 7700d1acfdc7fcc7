#include <fmt/format.h>

#include "algorithms/adaptive.hpp"
#include "backend/slabs.hpp"
#include "stages/equalizing/equalizer.hpp"

namespace tomobatch {
namespace {

constexpr Index kMostTableSize = 1 << 26;
constexpr Index kVoxelsAtOnce = 1 << 24;  // of a copy that is mapped only to find its range

constexpr int kMethodRounds = 2;  // the histograms of the tiles, and then the range of what their maps give

class Adaptive final : public Equalizer {
 public:
  explicit Adaptive(const PlanContext& context)
      : Equalizer(context, "adaptive", context.settings.integer("bins"), true, kMethodRounds),
        setup_{output().extent, AdaptiveSetup::default_tile(output().extent), bins(),
               context.settings.number("clip_limit")} {
    if (const std::vector<double> given = context.settings.numbers("tile"); !given.empty()) {
      const auto side = [&](std::size_t axis) { return static_cast<Index>(given[std::min(axis, given.size() - 1)]); };
      // With scope: slice, two numbers are those within a slice.
      const auto [columns, lines, slices] = given.size() == 3
                                                ? output().axes.to_slab(std::array{side(0), side(1), side(2)})
                                                : std::array{side(0), side(1), side(1)};
      setup_.tile = {columns, lines, slices};
    }
    const Extent tiles = setup_for(1).tiling().tiles();
    add_map(by_slice() ? std::vector<Index>{tiles.lines, tiles.columns, bins()}
                       : std::vector<Index>{tiles.slices, tiles.lines, tiles.columns, bins()});
    if (setup_for(1).table_size() > kMostTableSize)
      context.mismatch("tile", fmt::format("{} tiles of {} bins are above the limit of {} counts. Choose larger tiles",
                                           tiles.voxels(), bins(), kMostTableSize));
    if (!by_slice()) {
      traits_.long_round = traits_.rounds - kMethodRounds;
      traits_.counts_for = [setup = setup_](Range slices) {
        const Range layers = setup.layers_for(slices);
        return Range{layers.first * setup.layer_size(), layers.count * setup.layer_size()};
      };
      traits_.tally_bytes = setup_.table_size() * sizeof(std::uint64_t);
    }
    const Extent tile = setup_for(1).tile;
    Value& sides = traits_.resolved["tile"] = Value::list({});
    for (const Index side : output().axes.to_file(std::array{tile.columns, tile.lines, tile.slices}))
      sides.children.push_back(Value::scalar(std::to_string(side)));
  }

 private:
  /// With scope: slice, the data is the slab, in tiles that are one slice thick.
  AdaptiveSetup setup_for(Index slices) const {
    AdaptiveSetup setup = setup_;
    if (by_slice()) {
      setup.data.slices = slices;
      setup.tile.slices = 1;
      setup.by_slice = true;
    }
    return setup;
  }
  Index slices_at_once() const { return std::max<Index>(1, kVoxelsAtOnce / output().extent.cells()); }

  std::size_t method_bytes(Workload load) const override {
    const AdaptiveSetup setup = setup_for(load.input);
    const Index layers = std::min<Index>(setup.tiling().z.count, load.input / setup.tiling().z.tile + 3);
    // A slab's counts and maps also come and go as messages and tables.
    const std::size_t copies = layers * setup.layer_size() * 4 * sizeof(std::uint64_t);
    return AdaptiveMaps::bytes(setup, layers) + copies +
           output().extent.with_slices(std::min(load.input, slices_at_once())).bytes();
  }

  AdaptiveMaps open(Device& device, const Piece& piece, const Ranges& ranges) const {
    return {device, setup_for(piece.slices.count), ranges, by_slice() ? Range{0, piece.slices.count} : piece.slices};
  }

  std::vector<Summary> summarize_mapped(Device& device, const Piece& piece, const AdaptiveMaps& maps) const {
    std::vector<Summary> all;
    for (const Range slices : cut({0, piece.slices.count}, slices_at_once())) {
      const Slab mapped = device.make_slab(piece.data.extent.with_slices(slices.count));
      maps.map(piece.data.slices(slices), mapped, slices.first);
      std::ranges::copy(device.summarize(mapped, mask_of(piece).from_slice(slices.first)), std::back_inserter(all));
    }
    return all;
  }

  Tally gather_for_method(Device& device, const Piece& piece, int round) const override {
    AdaptiveMaps maps = open(device, piece, ranges_of(device, piece));
    if (round == 0) {
      maps.count(piece.data, mask_of(piece));
      return {.counts = maps.counts(), .first_count = maps.entries().first};
    }
    maps.set_counts(method_tally(piece, 0).window(maps.entries()).counts);
    maps.make_maps();
    Tally spread{.counts = sum_of_tiles(method_tally(piece, 0).window(own_entries(piece)).counts, 1)};
    for (const Summary& slice : summarize_mapped(device, piece, maps)) spread.merge({slice.min, slice.max});
    return spread;
  }

  void map(RunContext& context, Piece& piece) const override {
    Device& device = context.device;
    const Ranges ranges = ranges_of(device, piece);
    AdaptiveMaps maps = open(device, piece, ranges);
    if (by_slice()) maps.count(piece.data, mask_of(piece));
    const Counts counts = by_slice() ? maps.counts() : Counts();
    if (!by_slice()) maps.set_counts(method_tally(piece, 0).window(maps.entries()).counts);
    maps.make_maps();
    if (by_slice()) {
      Index slice = 0;
      for (const Summary& spread : summarize_mapped(device, piece, maps)) {
        maps.map(piece.data.slices({slice, 1}), piece.data.slices({slice, 1}), slice, {spread.min, spread.max});
        ++slice;
      }
    } else {
      maps.map(piece.data, piece.data, 0, {method_tally(piece, 1).low, method_tally(piece, 1).high});
    }
    store_tables(piece, ranges, by_slice() ? sum_of_tiles(counts, ranges.size()) : method_tally(piece, 1).counts, maps);
  }

  /// The part of the tables that this piece answers for.
  Range own_entries(const Piece& piece) const {
    const Range layers = setup_.layers_from(piece.slices);
    return {layers.first * setup_.layer_size(), layers.count * setup_.layer_size()};
  }

  /// One histogram for each of so many equal parts of the tiles.
  Counts sum_of_tiles(const Counts& of_tiles, std::size_t parts) const {
    Counts counts(parts * bins());
    for (std::size_t first = 0; first < of_tiles.size(); first += bins()) {
      std::uint64_t* sums = &counts[first / (of_tiles.size() / parts) * bins()];
      std::transform(sums, sums + bins(), &of_tiles[first], sums, std::plus());
    }
    return counts;
  }

  void store_tables(Piece& piece, const Ranges& ranges, const Counts& counts, const AdaptiveMaps& maps) const {
    std::vector<Binning> binnings;
    for (const auto& [low, high] : ranges)
      binnings.push_back(Binning::over(low, low + (high - low) * GreyScale::covered_share(bins()), bins()));
    if (by_slice()) return store(piece, counts, binnings, maps.maps());
    store(piece, counts, binnings, {});
    const Range own = own_entries(piece);
    if (own.count > 0)
      piece.store(map_table(), own.first,
                  std::span<const float>(maps.maps()).subspan(own.first - maps.entries().first, own.count));
  }

  AdaptiveSetup setup_;
};

}  // namespace

std::unique_ptr<Stage> plan_adaptive(const PlanContext& context) { return std::make_unique<Adaptive>(context); }

}  // namespace tomobatch
