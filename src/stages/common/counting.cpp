#include "stages/common/counting.hpp"

#include <fmt/format.h>

namespace tomobatch {

Parameter mask_parameter(std::string key, const std::string& help) {
  return {.key = std::move(key),
          .type = Type::file,
          .help = help + ". The word nonzero keeps those that are not zero",
          .choices = {"nonzero"}};
}

bool keeps_nonzero(const Settings& settings, std::string_view key) {
  return settings.has(key) && settings.text(key) == "nonzero";
}

void check_ends(const Settings& settings, std::string_view key, const char* example, Mistakes& mistakes) {
  if (const std::vector<double> ends = settings.numbers(key); !ends.empty() && (ends.size() != 2 || ends[0] >= ends[1]))
    mistakes.add(settings, key, fmt::format("expected [low, high], such as {}", example));
}

CountedVoxels::CountedVoxels(const PlanContext& context, StageTraits& traits, Use use)
    : is_nonzero_(keeps_nonzero(context.settings, "mask")) {
  SideFile& mask = traits.sides.emplace_back(context.side_file("mask", context.input));
  if (mask) mask->serves_rounds = use == Use::in_rounds;
}

PercentileSearch::Rounds counts_of(std::span<const Tally> rounds) {
  PercentileSearch::Rounds counts;
  for (const Tally& round : rounds) counts.emplace_back(round.counts);
  return counts;
}

Tally VolumePercentiles::gather(Device& device, const Piece& piece, Field mask) const {
  if (const std::optional<Tally> known = foresee(piece.tallies)) return *known;
  const auto count = [&](const PercentileSearch::Rounds& earlier) {
    return search_.count(device, piece.data, mask, earlier);
  };
  if (piece.tallies.empty() && piece.slices.count == slices_) return {.parts = {{0, search_.find(count)}}};
  return {.counts = count(counts_of(piece.tallies))};
}

std::optional<Tally> VolumePercentiles::foresee(std::span<const Tally> earlier) {
  return earlier.empty() || earlier[0].parts.empty() ? std::nullopt : std::optional(Tally{});
}

std::vector<double> VolumePercentiles::values(std::span<const Tally> tallies) const {
  return tallies[0].parts.empty() ? search_.values(counts_of(tallies.first(rounds()))) : tallies[0].parts.at(0);
}

}  // namespace tomobatch
