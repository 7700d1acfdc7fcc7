#pragma once

#include <map>
#include <string>
#include <vector>

#include "algorithms/evidence.hpp"
#include "backend/slabs.hpp"
#include "core/team.hpp"
#include "solvers/state_store.hpp"

// What stages work on.

namespace tomobatch {

/// Statistics of part of a volume. Merging is exact, so the whole does not depend on how the volume was cut.
struct Tally {
  double low = INFINITY;
  double high = -INFINITY;
  std::vector<std::uint64_t> counts;
  /// Figures that one piece alone works out, each under a key of its own such as its slice.
  std::map<Index, std::vector<double>> parts;
  Index first_count = 0;  // where `counts` starts in a longer table

  void merge(const Tally& other);
  /// With these of its counts alone; those that it lacks are zero.
  Tally window(Range wanted) const;
  /// Of the parts from `first_key` on, in the order of their keys.
  std::vector<double> sum_of_parts(Index first_key = 0) const;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(low, high, counts, parts, first_count);
  }
};

/// Warnings, each with a count that adds up over slabs.
using Notes = std::map<std::string, Index>;
inline std::string worded(const Notes::value_type& note) {
  return note.second > 0 ? note.first + ": " + std::to_string(note.second) : note.first;
}

/// Values for a table of the result, from its volume's value `first` on.
struct TableValues {
  std::string table;
  Index first;
  std::vector<double> values;
};

/// Slices of one channel of one volume, on their way through the stages.
struct Piece {
  std::string item;
  Index volume = 0;
  Index channel = 0;
  /// The pieces that hold the other channels of the same voxels, and this one, in their order.
  std::span<Piece* const> group;

  Slab data;
  Range slices;  // that `data` holds
  // For the running stage:
  Range wanted;                // of its output
  Range own;                   // of `slices`, without the margins that other pieces count
  std::vector<Slab> sides;     // from its side files
  std::vector<Tally> tallies;  // of the whole volume, from its rounds so far
  std::function<std::unique_ptr<StateStore>(Device& device, Team& team)> open_checkpoints;  // if it has any
  Tally yield;                                                                              // for its attributes

  Notes notes;
  std::vector<TableValues> tables;
  std::string error;  // fails this piece's item, and not those that share its launch

  /// For a warning that is shown without a count.
  static constexpr Index kUncounted = -1;

  void note(const std::string& warning, Index count) {
    if (count != 0) notes[warning] += count;
  }
  Sinograms own_rows() const { return {data.slices(own.within(slices)), own.first}; }
  /// Applies `op_from(first slice)` to all of the data, and notes what it flags in the piece's own slices.
  template <class OpFrom>
  void apply_noting(Device& device, const std::string& warning, OpFrom op_from) {
    const Range inner = own.within(slices);
    for (const Range part : {Range{0, inner.first}, inner, Range{inner.end(), slices.count - inner.end()}}) {
      const Index flagged = part.count > 0 ? device.apply(data.slices(part), op_from(part.first)) : 0;
      if (part == inner) note(warning, flagged);
    }
  }
  template <class Values>
  void store(const std::string& table, Index first, const Values& values) {
    if (channel == 0) tables.push_back({table, first, {values.begin(), values.end()}});
  }
};

}  // namespace tomobatch
