#pragma once

#include "pipeline/memory_plan.hpp"
#include "pipeline/messages.hpp"

namespace tomobatch {

/// A task on its way through a rank: loaded, computed and written, each by another thread. No step throws. What
/// goes wrong ends up in the outcome of the assignment it belongs to, and later steps pass that one over.
class RunningTask {
 public:
  /// Plans the items.
  RunningTask(Task task, const Planner& planner, Device& device);

  double work() const { return work_; }
  Footprint footprint(const DeviceModel& model) const;

  // Each returns the seconds that it took.
  double load();
  double compute(Workshop& workshop);
  double write();
  double do_chore();

  /// Gives every assignment that is still sound the outcome of the exception being handled.
  void fail_all();
  std::vector<Outcome> outcomes() &&;

 private:
  /// One volume's slices.
  struct Part {
    Index volume;
    RawSlab input;
    std::vector<std::vector<RawSlab>> sides;  // for each stage
    Piece piece;
  };

  struct Running {
    Assignment assignment;
    Outcome outcome;
    ItemPlan plan;
    std::vector<Part> parts;

    bool is_sound() const { return outcome.state == Outcome::State::done; }
    Pass pass() const {
      return assignment.share.pass == Share::kAllPasses ? plan.all_passes() : plan.passes.at(assignment.share.pass);
    }
  };

  template <class Action>
  double for_each_sound(Action action);
  void charge(double seconds);
  void require_same_recipe(const Running& running, const std::string& fingerprint) const;

  StoredArray source_of(const Running& running) const;
  void load_item(Running& running);
  void enter_stage(const Running& running, Part& part, int stage);
  void run_stages(Workshop& workshop);
  void finish_pass(Running& running);
  void write_parts(Running& running, const fs::path& result, const ResultOffsets& offsets);
  void write_whole_item(Running& running);

  const Planner& planner_;
  Device& device_;
  double work_;
  std::vector<Running> running_;
};

}  // namespace tomobatch
