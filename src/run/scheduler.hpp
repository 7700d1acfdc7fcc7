#pragma once

#include <deque>
#include <list>

#include "plan/batch.hpp"
#include "resume/batch_tallies.hpp"
#include "resume/item_progress.hpp"
#include "resume/journal.hpp"
#include "run/messages.hpp"

namespace tomobatch {

/// The queue of a batch: it cuts tasks as ranks ask for them, and keeps the journals and each item's state.
class Scheduler {
 public:
  Scheduler(Batch& batch, const Planner& planner, int ranks);

  // Either may give nothing now and something later, once an outcome has opened a pass or an item.
  std::optional<Task> next_chore();
  std::optional<Task> next_task();

  /// Takes in an assignment that is done or has failed.
  void record(const Outcome& outcome);

  /// Estimated seconds of what no rank has been given yet.
  double unassigned_work() const { return unassigned_work_; }

 private:
  /// A large item that is under way.
  struct OpenItem {
    std::size_t entry;
    ItemProgress progress;
    std::optional<Journal> journal;  // once it is prepared
    bool has_chore = false;
  };

  Assignment assignment(Assignment::Kind kind, std::size_t entry) const;
  BatchTallies& tallies_of(std::size_t entry) { return batch_tallies_[batch_.entries[entry].item.combination]; }
  void open_items();
  /// Closes the item if it has to wait for the rest of the batch.
  bool set_aside(std::list<OpenItem>::iterator item);
  void remove_checkpoints(const Entry& entry, const Share& done) const;
  std::optional<Task> next_slab();
  std::optional<Task> next_small_items();

  Batch& batch_;
  const Planner& planner_;
  int ranks_;
  std::deque<std::size_t> large_;
  std::deque<std::size_t> small_;
  std::list<OpenItem> open_;
  std::vector<BatchTallies> batch_tallies_;  // by pool
  std::deque<std::size_t> waiting_;          // for the end of a round that spans the batch
  double unassigned_work_;
};

}  // namespace tomobatch
