#pragma once

#include "stages/solving/sirt_options.hpp"
#include "stages/solving/split_solve.hpp"

namespace tomobatch {

/// A stage's scan, masks, bounds and start in the arrays of a split solve.
class SplitProblem {
 public:
  /// Fills `volume` with the start, unless the solve `resumes`.
  SplitProblem(SplitSolve& solve, const Reconstruction& stage, const SirtOptions& options, const Piece& piece,
               const Array& volume, bool resumes);

  /// Adds what the sides and the start take.
  static void add_to(SplitDemand& demand, const Reconstruction& stage, const SirtOptions& options,
                     const DeviceModel& model);

  SirtProblem arrays() const { return {measured_, volume_, mask_.values(), min_.values(), max_.values()}; }
  /// Measurements that the mask keeps, over all ranks.
  Index non_finite() const { return non_finite_; }

 private:
  /// On the padded grid: an array, one slice for all, or a number.
  struct VolumeSide {
    Array array;
    Slab slice;
    float number = 0;

    Values values() const { return array ? Values(array) : Values(slice.field_or(number)); }
  };

  const Array& volume_;
  Index non_finite_ = 0;
  Array measured_;
  VolumeSide mask_;
  VolumeSide min_;
  VolumeSide max_;
};

class SplitSirt final : public Splittable {
 public:
  SplitSirt(const Reconstruction& stage, const SirtOptions& options) : stage_(stage), options_(options) {}

  std::optional<Split> plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const override;
  std::size_t least_split_bytes(const SplitLimits& limits) const override;
  void run_split(RunContext& context, Piece& piece, const SplitTask& task) const override;

 private:
  SplitDemand demand_for(const Scan& scan, const SplitLimits& limits) const;

  const Reconstruction& stage_;
  const SirtOptions& options_;
};

}  // namespace tomobatch
