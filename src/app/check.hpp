#pragma once

#include "app/commands.hpp"
#include "resume/earlier_runs.hpp"

namespace tomobatch {

/// A job planned as a run would plan it, from this machine and without writing anything.
class DryRun {
 public:
  /// A job that asks for GPUs is planned for them even where there are none, as on a login node.
  DryRun(const JobOptions& options, int ranks);
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  void print_plan() const;
  /// Names the items that cannot be done, and throws ResourceError if the disk is too small.
  void print_problems() const;

  const Job& job() const { return job_; }
  const Batch& batch() const { return batch_; }

 private:
  /// The plan of some items of one shape.
  std::string describe_shape(const std::vector<const Entry*>& entries) const;
  void print_shapes() const;
  void print_named_files() const;

  Job job_;
  Planner planner_;
  Machine machine_;
  Batch batch_;
};

}  // namespace tomobatch
