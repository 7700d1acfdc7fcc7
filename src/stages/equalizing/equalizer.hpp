#pragma once

#include "algorithms/equalization.hpp"
#include "stages/common/counting.hpp"

namespace tomobatch {

/// What the methods of `equalize` that count in bins share: the scope, the mask, the range of values, and the tables of
/// the result.
class Equalizer : public Stage {
 public:
  Tally gather(Device& device, const Piece& piece) const final;
  void run(RunContext& context, std::span<Piece* const> pieces) const final;
  std::size_t working_bytes(const DeviceModel& model, Workload load) const final;

 protected:
  using Ranges = std::vector<Interval<double>>;

  /// The rounds for the range come first, and then the method's own.
  Equalizer(const PlanContext& context, const std::string& method, int bins, bool needs_range, int method_rounds = 1);
  /// Declares the sizes of one map.
  void add_map(std::vector<Index> sizes);

  bool by_slice() const { return by_slice_; }
  const std::optional<PercentileSearch>& percentiles() const { return percentiles_; }
  std::string map_table() const { return group_ + "/map"; }
  int bins() const { return bins_; }
  const CountedVoxels& counted() const { return counted_; }
  Field mask_of(const Piece& piece) const { return counted_.of(piece); }
  /// Of the percentiles that were found, if any.
  static Interval<double> range_of(const std::vector<double>& ends);
  const Tally& method_tally(const Piece& piece, int round) const { return piece.tallies[range_rounds_ + round]; }
  /// The one range of the piece's volume, or one for each slice of its group. A range without values has its ends
  /// swapped.
  Ranges ranges_of(Device& device, const Piece& piece) const;
  /// Stores the histograms, their edges and the maps of the piece's slices, or once those of its volume.
  void store(Piece& piece, const Counts& counts, std::span<const Binning> binnings,
             const std::vector<float>& maps) const;

  virtual Tally gather_for_method(Device& device, const Piece& piece, int round) const = 0;
  virtual void map(RunContext& context, Piece& piece) const = 0;
  virtual std::size_t method_bytes(Workload load) const = 0;

 private:
  void doubt_percentiles(Device& device, Piece& piece) const;

  CountedVoxels counted_;
  std::string group_;  // of its tables
  int bins_;
  bool by_slice_;
  std::optional<PercentileSearch> percentiles_;
  int range_rounds_;
};

/// `global` or `match`.
std::unique_ptr<Stage> plan_levels(const PlanContext& context);
std::unique_ptr<Stage> plan_classic(const PlanContext& context);
std::unique_ptr<Stage> plan_adaptive(const PlanContext& context);
/// It learns the standard if that is empty.
std::unique_ptr<Stage> plan_landmarks(const PlanContext& context, const std::vector<double>& standard);
std::unique_ptr<Stage> plan_stored_levels(const PlanContext& context, const StoredMap& map);

}  // namespace tomobatch
