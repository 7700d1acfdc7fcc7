#pragma once

#include <string>

#include "algorithms/evidence.hpp"

// Finds how the rotation axis lies in the frame, as the line about which two frames mirror each other. They are two
// opposite views or, since a cone has none, the mean of a full turn and itself.

namespace tomobatch {

/// A line in the frame.
struct Axis {
  double column = 0;
  double row = 0;
  double roll = 0;  // radians, in lengths and not in pixels
};

/// Sets the axis upright. `aspect` is the rows' pitch over the columns', and the rows are the first of both slabs.
inline ops::TurnFrames turn_about(const Axis& axis, double aspect, const SlabView& source, Index source_row,
                                  Index target_row) {
  const double sine = std::sin(axis.roll);
  return {source,        source_row,    target_row, axis.column, axis.row, std::cos(axis.roll) - 1,
          sine * aspect, -sine / aspect};
}

class LeanFinder {
 public:
  static constexpr Index kLeastRows = 8;

  /// `aspect` is the rows' pitch over the columns'. The frames are reduced to at most `side` pixels a side. The scan
  /// must have opposite views.
  LeanFinder(const Scan& scan, Index rows, double aspect, Index side);

  /// Its keys are below zero.
  Evidence evidence(Device& device, const Sinograms& sinograms) const;

  struct Found {
    Axis axis;
    std::string doubt;  // why the roll may be wrong; empty if nothing says so
  };
  /// Searches near `start`, and among rolls up to `most_roll` if that is above zero. Answers for the same row.
  Found find(const Evidence& evidence, Axis start, double most_roll) const;
  /// Whether a leaning axis fits clearly better than an upright one, and lies half a column from it somewhere.
  bool leans(const Evidence& evidence, double column) const;

 private:
  class Frames;

  const Scan* scan_;
  double aspect_;
  RowSample sample_;
  Index bin_;
};

}  // namespace tomobatch
