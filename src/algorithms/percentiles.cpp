#include "algorithms/percentiles.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace tomobatch {
namespace {

double value_of_key(std::uint32_t key) { return std::bit_cast<float>((key >> 31U) != 0 ? key & ~(1U << 31U) : ~key); }

}  // namespace

std::size_t PercentileSearch::bytes() const {
  std::size_t counts = std::size_t{1} << bits_[0];
  for (int round = 1; round < rounds(); ++round)
    counts += percentiles_.size() * (interpolates_ ? 2 : 1) << bits_[round];
  return counts * sizeof(std::uint64_t);
}

double PercentileSearch::place_of(std::size_t percentile, std::uint64_t total) const {
  return percentiles_[percentile] / 100 * std::max(0.0, static_cast<double>(total) - 1);
}

std::vector<PercentileSearch::Sought> PercentileSearch::sought_after(const Rounds& rounds) const {
  if (rounds.empty()) return {{0, 0}};
  const std::uint64_t total = std::reduce(rounds[0].begin(), rounds[0].end());
  std::vector<Sought> sought;
  for (std::size_t percentile = 0; percentile < percentiles_.size(); ++percentile) {
    const double place = place_of(percentile, total);
    if (interpolates_ || percentile == 0) sought.push_back({0, static_cast<std::uint64_t>(std::floor(place))});
    if (interpolates_ || percentile == 1) sought.push_back({0, static_cast<std::uint64_t>(std::ceil(place))});
  }
  for (std::size_t round = 0; round < rounds.size(); ++round) {
    const Digits digits = digits_for(sought, round);
    for (auto& [prefix, rank] : sought) {
      const auto counts = rounds[round].subspan(digits.group_of(prefix) * digits.per_group(), digits.per_group());
      std::uint32_t digit = 0;
      for (; digit + 1 < counts.size() && rank >= counts[digit]; ++digit) rank -= counts[digit];
      prefix = prefix << digits.bits | digit;
    }
  }
  return sought;
}

Digits PercentileSearch::digits_for(const std::vector<Sought>& sought, std::size_t round) const {
  std::set<std::uint32_t> prefixes;
  for (const Sought& each : sought) prefixes.insert(each.prefix);
  Digits digits{.bits = bits_[round],
                .bits_below = std::reduce(bits_.begin() + static_cast<Index>(round) + 1, bits_.end()),
                .groups = static_cast<int>(prefixes.size())};
  std::ranges::copy(prefixes, std::begin(digits.prefixes));
  return digits;
}

Counts PercentileSearch::count(Device& device, const SlabView& slab, Field mask, const Rounds& earlier) const {
  return device.count_digits(slab, mask, digits_for(sought_after(earlier), earlier.size()));
}

std::vector<double> PercentileSearch::values(const Rounds& all) const {
  const std::uint64_t total = std::reduce(all[0].begin(), all[0].end());
  if (total == 0) return {};
  std::vector<double> found;
  for (const Sought& each : sought_after(all)) found.push_back(value_of_key(each.prefix));
  if (!interpolates_) return found;
  std::vector<double> between;
  for (std::size_t percentile = 0; percentile < percentiles_.size(); ++percentile) {
    const double place = place_of(percentile, total);
    between.push_back(std::lerp(found[2 * percentile], found[2 * percentile + 1], place - std::floor(place)));
  }
  return between;
}

std::vector<double> PercentileSearch::find(const std::function<Counts(const Rounds&)>& count_all) const {
  std::vector<Counts> counts(bits_.size());
  Rounds done;
  for (Counts& round : counts) {
    round = count_all(done);
    done.emplace_back(round);
  }
  return values(done);
}

}  // namespace tomobatch
