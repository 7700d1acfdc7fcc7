#pragma once

#include <list>

#include "core/ranks.hpp"
#include "plan/batch.hpp"
#include "plan/memory_plan.hpp"
#include "run/running_group.hpp"

namespace tomobatch {

/// A task on its way through a rank: loaded, computed and written, each by another thread, which shares its items out.
/// None throws. What goes wrong ends up in the outcome of the assignment it belongs to, which is then passed over.
class RunningTask {
 public:
  /// Plans the items.
  RunningTask(Task task, const Planner& planner, const Machine& machine, Device& device);

  /// Estimated seconds.
  double work() const { return work_; }
  const Roster& team() const { return team_; }
  Footprint footprint() const;

  // Each returns the seconds that it took.
  double load();
  double compute(RunContext& context, Ranks& ranks);
  double write();
  double do_chore();

  /// Gives every assignment that is still sound the outcome of the exception being handled.
  void fail_all();
  std::vector<Outcome> outcomes() &&;

 private:
  struct Running {
    Assignment assignment;
    Outcome outcome;
    ItemPlan plan;
    std::list<RunningGroup> groups;

    bool is_sound() const { return outcome.state == Outcome::State::done; }
  };

  /// On up to `at_once` of the rank's threads.
  template <class Action>
  double for_each_sound(Action action, Index at_once = 1);
  /// Host memory for the buffers of further threads, while the task is read or written.
  std::size_t spare_bytes() const;
  /// How many of the items can be at hand together, if each takes this much of that.
  Index items_at_once(std::size_t bytes) const;
  void charge(double seconds);
  static void require_same_recipe(const Running& running);

  void load_item(Running& running);
  bool is_split() const { return running_.front().assignment.share.split_ranks > 0; }
  void compute_split(RunContext& context, Ranks& ranks);
  void run_stages(RunContext& context);
  void write_whole_item(Running& running, std::size_t spare_bytes);

  const Planner& planner_;
  const Machine& machine_;
  Device& device_;
  double work_;
  Roster team_;
  std::list<Running> running_;
};

}  // namespace tomobatch
