#pragma once

#include "algorithms/percentiles.hpp"
#include "stages/common/stage.hpp"

// What the stages that count voxels share.

namespace tomobatch {

/// A file, or the word `nonzero`.
Parameter mask_parameter(std::string key, const std::string& help);
bool keeps_nonzero(const Settings& settings, std::string_view key);
/// Adds a mistake unless the key is absent, or [low, high] with the second above the first.
void check_ends(const Settings& settings, std::string_view key, const char* example, Mistakes& mistakes);

/// A stage's `mask`, which is its first side.
class CountedVoxels {
 public:
  enum class Use { in_rounds, also_in_run };

  CountedVoxels(const PlanContext& context, StageTraits& traits, Use use = Use::in_rounds);

  bool is_nonzero() const { return is_nonzero_; }
  Field of(const Piece& piece) const { return is_nonzero_ ? piece.data.field() : piece.sides[0].field_or(1); }

 private:
  bool is_nonzero_;
};

PercentileSearch::Rounds counts_of(std::span<const Tally> rounds);

/// NumPy's percentiles of a volume, as the first rounds of a stage. A piece that holds the whole volume settles them in
/// the first.
class VolumePercentiles {
 public:
  VolumePercentiles(std::vector<double> percentiles, const Layout& volume)
      : search_(PercentileSearch::interpolating(std::move(percentiles))), slices_(volume.extent.slices) {}

  int rounds() const { return search_.rounds(); }
  std::size_t working_bytes() const { return 2 * search_.bytes(); }
  Tally gather(Device& device, const Piece& piece, Field mask) const;
  /// As StageTraits::foresee.
  static std::optional<Tally> foresee(std::span<const Tally> earlier);
  /// Empty if the volume has nothing to count.
  std::vector<double> values(std::span<const Tally> tallies) const;

 private:
  PercentileSearch search_;
  Index slices_;
};

}  // namespace tomobatch
