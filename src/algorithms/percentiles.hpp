#pragma once

#include <span>

#include "backend/device.hpp"

namespace tomobatch {

using Counts = std::vector<std::uint64_t>;

/// Finds percentiles of the finite values exactly, in rounds of counts that add up over slabs. Each round counts some
/// more bits of the values that begin as one of those sought does.
class PercentileSearch {
 public:
  /// The counts of all slabs, for each round so far.
  using Rounds = std::vector<std::span<const std::uint64_t>>;

  /// Each end is the nearest value that lies no further inside than its percentile.
  static PercentileSearch for_range(double low, double high) { return {{low, high}, {16, 16}, false}; }
  /// NumPy's, which lie between the two nearest values. At most 11.
  static PercentileSearch interpolating(std::vector<double> percentiles) {
    return {std::move(percentiles), {12, 10, 10}, true};
  }

  int rounds() const { return static_cast<int>(bits_.size()); }
  /// That the counts of all rounds take.
  std::size_t bytes() const;
  /// One slab's share of the round after the `earlier`.
  Counts count(Device& device, const SlabView& slab, Field mask, const Rounds& earlier) const;
  /// Empty if nothing was counted.
  std::vector<double> values(const Rounds& all) const;
  /// All rounds, of data whose share of a round `count_all` gives.
  std::vector<double> find(const std::function<Counts(const Rounds& earlier)>& count_all) const;

 private:
  /// A value that is sought: the bits of its key that are known, and its rank among the values that share them.
  struct Sought {
    std::uint32_t prefix;
    std::uint64_t rank;
  };

  PercentileSearch(std::vector<double> percentiles, std::vector<int> bits, bool interpolates)
      : percentiles_(std::move(percentiles)), bits_(std::move(bits)), interpolates_(interpolates) {}
  double place_of(std::size_t percentile, std::uint64_t total) const;
  std::vector<Sought> sought_after(const Rounds& rounds) const;
  Digits digits_for(const std::vector<Sought>& sought, std::size_t round) const;

  std::vector<double> percentiles_;
  std::vector<int> bits_;  // by round
  bool interpolates_;
};

}  // namespace tomobatch
