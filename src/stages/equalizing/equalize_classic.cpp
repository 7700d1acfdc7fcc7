#include "stages/equalizing/equalizer.hpp"

namespace tomobatch {
namespace {

constexpr int kLevels = 256;

/// The 8-bit table. The first piece of a group works for all its channels, and alpha is left alone.
class Classic final : public Equalizer {
 public:
  explicit Classic(const PlanContext& context)
      : Equalizer(context, "classic", kLevels, !is_colour(context.input.pixel)) {
    add_map({kLevels});
    traits_.volumes_together = !is_bytes() && output().volumes() == 3 ? 3 : 1;
  }

 private:
  bool is_bytes() const { return is_colour(output().pixel); }
  std::span<Piece* const> colours_of(const Piece& piece) const {
    return piece.group.first(std::min<std::size_t>(3, piece.group.size()));
  }
  std::size_t method_bytes(Workload load) const override {
    return (counted().is_nonzero() ? 2 : 1) * output().extent.with_slices(by_slice() ? 1 : load.input).bytes() +
           kLevels * (sizeof(std::uint64_t) + sizeof(float));
  }

  /// One for the volume, or one for each slice.
  std::vector<ops::ByteScale> scales_of(Device& device, const Piece& piece) const {
    if (is_bytes()) return std::vector<ops::ByteScale>(by_slice() ? piece.slices.count : 1);
    std::vector<ops::ByteScale> scales;
    for (const auto& [low, high] : ranges_of(device, piece))
      scales.push_back(low >= 0 && high <= 1 ? ops::ByteScale{0, 255}
                                             : ops::ByteScale{low, low < high ? 255 / (high - low) : 1});
    return scales;
  }

  Counts count_grey(Device& device, const Piece& piece, Range slices, ops::ByteScale scale) const {
    std::array<Field, 3> channels{};
    std::ranges::transform(colours_of(piece), channels.begin(),
                           [&](const Piece* colour) { return colour->data.slices(slices).field(); });
    const Slab grey = device.make_slab(piece.data.extent.with_slices(slices.count));
    device.apply(grey, ops::GreyLevel{channels[0], channels[1], channels[2], scale});
    // A colour is zero if all its channels are.
    const Slab lit = counted().is_nonzero() ? device.make_slab(grey.extent, Field::uniform(0)) : Slab();
    for (std::size_t channel = 0; lit && channel < colours_of(piece).size(); ++channel)
      device.apply(lit, ops::Fill{1, channels[channel]});
    return device.histogram(grey, lit ? lit.field() : mask_of(piece).from_slice(slices.first),
                            std::array{Binning::over(0, kLevels, kLevels)});
  }

  Tally gather_for_method(Device& device, const Piece& piece, int /*round*/) const override {
    if (&piece != piece.group[0]) return {};
    return {.counts = count_grey(device, piece, {0, piece.slices.count}, scales_of(device, piece)[0])};
  }

  void map(RunContext& context, Piece& piece) const override {
    if (&piece != piece.group[0]) return;
    Device& device = context.device;
    Counts all_counts;
    std::vector<Binning> binnings;
    std::vector<float> all_levels;
    for (const ops::ByteScale& scale : scales_of(device, piece)) {
      const Range slices = by_slice() ? Range{std::ssize(binnings), 1} : Range{0, piece.slices.count};
      const Counts counts = by_slice() ? count_grey(device, piece, slices, scale) : method_tally(piece, 0).counts;
      std::vector<float> levels = classic_levels(counts);
      for (float& level : levels) level /= is_bytes() ? 1 : 255;
      const Buffer<float> table = device.upload<float>(levels);
      for (const Piece* colour : colours_of(piece))
        device.apply(colour->data.slices(slices), ops::LookUpByte{table.get(), scale});
      binnings.push_back(
          Binning::over(scale.low - 0.5 / scale.factor, scale.low + (kLevels - 0.5) / scale.factor, kLevels));
      std::ranges::copy(counts, std::back_inserter(all_counts));
      std::ranges::copy(levels, std::back_inserter(all_levels));
    }
    for (Piece* member : piece.group) store(*member, all_counts, binnings, all_levels);
  }
};

}  // namespace

std::unique_ptr<Stage> plan_classic(const PlanContext& context) { return std::make_unique<Classic>(context); }

}  // namespace tomobatch
