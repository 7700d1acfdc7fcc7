#pragma once

#include "partition/operator.hpp"
#include "partition/split_plan.hpp"

namespace tomobatch {

/// For slices of a parallel or fan beam that a solver takes as one system. Each is projected on its own, so all arrays
/// are cut between slices alike, and no ray is sent to another rank. Arrays that are made first get the best room.
class SlicewiseOperator final : public Operator {
 public:
  SlicewiseOperator(Device& device, Team& team, const SplitDemand& demand, const SplitPlan& plan, SpillFile* file);
  /// For arrays that are whole on the device, and may be the caller's.
  SlicewiseOperator(Device& device, const ProjectorSetup& setup, Index slices);

  std::string name() const override { return projector_->name(); }
  bool has_negative_weights() const override { return projector_->has_negative_weights(); }
  Index systems_in(const Array& /*volume*/) const override { return 1; }
  Array make(Domain domain, Index systems) override;
  Index part_views() const override { return std::ssize(lines_); }
  std::unique_ptr<ArrayProjection> open(std::span<const float> magnitudes) override;

 private:
  Index slices_;
  Index part_slices_;
  std::vector<int> lines_;  // of a part of the rays: all, in order
  Storage storage_;
  std::unique_ptr<Projector> projector_;
};

}  // namespace tomobatch
