#pragma once

#include "files/stored_array.hpp"
#include "geometry/regrid.hpp"

namespace tomobatch {

/// What a stage reads beside the data. One with a single slice serves all slices.
struct Side {
  StoredArray array;
  std::string saved;            // if it is the result's image of this name, and no file
  bool follows_output = false;  // its slices are those of the stage's output, not of its input
  Index thickness = 1;          // of its slices for each of those
  bool serves_rounds = false;   // and `run` has no use for it
  std::vector<Sampling> steps;  // from the array's grid to the stage's

  /// After the steps.
  Extent extent() const { return steps.empty() ? array.extent() : steps.back().extent(); }
  /// Those of the array, for these of the stage.
  Range slices_for(Range own) const { return ranges_for(own).front(); }
  /// The most of the array's slices that so many of the stage's take, and the memory for the steps from them.
  std::pair<Index, std::size_t> most_for(Index own) const;
  /// Takes what was read for the stage's slices through the steps.
  Slab follow(Device& device, Slab stored, Range own) const;
  /// Reads and does that, with little memory beside the result.
  Slab read(Device& device, Index volume, Range own) const;

  /// From now on the side is as the data is after this change of its grid.
  void take(const GridChange& change, bool is_mask);

 private:
  /// Before each step, and after the last.
  std::vector<Range> ranges_for(Range own) const;
};
using SideFile = std::optional<Side>;

/// The array as it is read after the turn.
StoredArray turned(StoredArray array, const Turn& turn);

}  // namespace tomobatch
