#pragma once

#include <variant>

#include "geometry/layout.hpp"
#include "geometry/taps.hpp"

// The steps that put a volume on another grid, and that its side files take after it.

namespace tomobatch {

/// Flips and permutes axes.
struct Turn {
  AxisOrder axes;                  // of the source, for the columns, lines and slices
  std::array<bool, 3> reversed{};  // along the source's axes

  Extent of(Extent source) const;
  bool moves_slices() const { return axes.slice != 2; }
  /// This, and then `next`.
  Turn then(const Turn& next) const;
  bool operator==(const Turn&) const = default;
};

enum class Sampler { linear, nearest, block_mean };

/// Along one axis: `count` samples, `step` apart around `centre`, of `from` values.
struct AxisSampling {
  Index from;
  Index count;
  double centre;
  double step;
  bool mirrored = false;  // both the values and the samples run backwards

  static AxisSampling of(Index from, const Blocks& blocks) {
    return {from, blocks.count, blocks.middle(), static_cast<double>(blocks.factor)};
  }
  Taps taps(Index sample, Sampler sampler) const;
};

struct Sampling {
  std::array<AxisSampling, 3> axes;  // columns, lines and slices
  Sampler sampler;

  static Sampling of(Extent source, const Selection& selection);
  Extent extent() const { return {axes[0].count, axes[1].count, axes[2].count}; }
  bool changes_nothing() const;
  /// The slices of the source that it takes to make these, and the most that so many can take.
  Range needs(Range wanted) const;
  Index most_needed(Index slices) const;
  /// What gives the turned result from the turned source.
  Sampling turned(const Turn& turn) const;
};

struct GridChange {
  Layout before;
  std::variant<Turn, Sampling> step;
  bool is_selection = false;  // crop or bin
};

/// The length of a voxel along each axis, by the affine. Zero or not finite if that is broken.
std::array<double, 3> voxel_lengths(const Affine& affine);

/// The turn after which the axes point as nearly as can be towards `codes`, such as "RAS". Nothing if the affine spans
/// no space.
std::optional<Turn> turn_towards(const Affine& affine, std::string_view codes);

/// How many voxels of length `wanted` take the place of `count` of length `own`. A double, since a typo makes it huge.
double resampled_count(Index count, double own, double wanted);

/// Each voxel stays at its place in the world.
Layout turned(const Layout& volume, const Turn& turn);
Layout sampled(const Layout& volume, const Sampling& sampling);

}  // namespace tomobatch
