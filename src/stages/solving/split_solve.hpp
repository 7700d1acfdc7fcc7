#pragma once

#include "files/spill_file.hpp"
#include "partition/operator.hpp"
#include "partition/split_plan.hpp"
#include "stages/common/splittable.hpp"
#include "stages/solving/reconstruction.hpp"

// What the iterative solvers share when they are split.

namespace tomobatch {

/// With what the limits add to it.
SplitDemand within_limits(SplitDemand demand, const SplitLimits& limits);

std::optional<Split> plan_split_solve(const DeviceModel& model, const SplitDemand& demand, const SplitLimits& limits,
                                      int ranks, int iterations);

/// All views of a few rows, beside those that the solve reads, with NaN for the rays that the mask drops.
Slab read_uncounted_rows(Device& device, const SplitTask& task, Index volume, const SideFile& mask, Range rows);

/// A rank's operator, and the ways between its arrays and the files.
class SplitSolve {
 public:
  SplitSolve(Device& device, const SplitDemand& demand, const SplitTask& task, Index volume);

  Operator& system_matrix() { return *operator_; }
  const DeviceModel& model() const { return task_.limits.model; }
  /// How much of a volume this rank has.
  double share_of(const Array& volume) const {
    return static_cast<double>(own_slices(volume).count) / static_cast<double>(volume.extent().slices);
  }
  /// Device memory that is free between the operator's calls.
  std::size_t idle_bytes() const { return plan_.working_bytes; }

  /// With NaN for the rays that the mask drops. Adds those of the others that are not finite to `non_finite`.
  Slab read_rays(const SideFile& mask, std::span<const int> lines, Range rows, Index& non_finite) const;
  /// The same for all that this rank owns; the count is that of all ranks.
  Array read_scan(const SideFile& mask, Index& non_finite);
  /// Fills this rank's slices, up to `most_slices` at a time.
  void fill(const Array& volume, Index most_slices, const std::function<Slab(Range slices)>& make) const;
  /// Emits this rank's slices of the result.
  void emit(const Array& volume, const Padding& padding) const;

 private:
  Range own_slices(const Array& array) const {
    return even_share(array.extent().slices, task_.team.rank(), task_.team.size());
  }

  // Each returns this rank's share of the count.
  Index read_by_parts(const Array& scan, const SideFile& mask) const;
  Index read_by_rows(const Array& scan, const SideFile& mask) const;

  Device& device_;
  const SplitTask& task_;
  Index volume_;
  SplitPlan plan_;
  std::unique_ptr<SpillFile> file_;
  std::unique_ptr<Operator> operator_;
};

}  // namespace tomobatch
