#pragma once

#include "partition/split_plan.hpp"
#include "solvers/tv_weight.hpp"

namespace tomobatch {

/// The few detector rows on which `weight: auto` is searched. They follow from the item alone, however it is split.
/// A cone's are those around the plane of its source, which are nearly fans.
class TvSample {
 public:
  /// With NaN for the rays that take no part.
  using ReadRow = std::function<Slab(Index row)>;

  /// Whether any rows stand for the whole; off a circular orbit none do.
  static bool exists_for(const Scan& scan) { return scan.poses.empty(); }

  TvSample(const ProjectorSetup& setup, const TvShape& shape, Index rows);

  const SplitDemand& demand() const { return demand_; }
  /// On the device, beside a row that is being read, if all is kept there.
  std::size_t bytes(const DeviceModel& model) const;
  /// The operator is one for the demand. The weights are those for the whole item.
  TvWeight choose_weight(Operator& system_matrix, const ReadRow& read, float min, float max) const;

 private:
  std::vector<Index> starts_of_runs(Device& device, const ReadRow& read) const;

  Index rows_;
  std::optional<Index> central_row_;  // of a cone
  double rows_per_slice_ = 1;
  TvShape shape_;
  SplitDemand demand_;
};

}  // namespace tomobatch
