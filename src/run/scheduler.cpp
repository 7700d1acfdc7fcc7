#include "run/scheduler.hpp"

#include "core/error.hpp"
#include "io/fingerprint.hpp"
#include "report/panel.hpp"
#include "resume/earlier_runs.hpp"

namespace tomobatch {

Scheduler::Scheduler(Batch& batch, const Planner& planner, int ranks)
    : batch_(batch), planner_(planner), ranks_(ranks), unassigned_work_(batch.pending_work()) {
  batch_tallies_.reserve(batch.pools.size());
  for (const Pool& pool : batch.pools) batch_tallies_.emplace_back(batch, pool, planner.paths());
  for (std::size_t index = 0; index < batch.entries.size(); ++index) {
    const Entry& entry = batch.entries[index];
    if (entry.state == Entry::State::pending) (batch.has_journal(entry) ? large_ : small_).push_back(index);
  }
  // Unfinished items come first, to free their disk space. Small ones of one shape go together, the costliest first,
  // so that the run ends on short tasks.
  std::stable_partition(large_.begin(), large_.end(), [&](std::size_t index) { return batch.entries[index].resumes; });
  std::ranges::stable_sort(small_, {}, [&](std::size_t index) {
    const Entry& entry = batch.entries[index];
    return std::pair(-batch.shape_of(entry).work(), entry.shape);
  });
  open_items();
}

Assignment Scheduler::assignment(Assignment::Kind kind, std::size_t entry) const {
  const Entry& own = batch_.entries[entry];
  return {.kind = kind,
          .entry = entry,
          .item = own.item,
          .recipe_hash = hash_of(batch_.recipe_of(own)),
          .batch_fingerprint = batch_.pool_of(own).fingerprint,
          .panel_side = panel_side_for(std::ssize(batch_.entries))};
}

void Scheduler::open_items() {
  while (open_.size() < most_open_items(ranks_) && !(large_.empty() && (waiting_.empty() || !open_.empty()))) {
    if (large_.empty()) {
      std::set<BatchTallies*> closed;
      for (const std::size_t waiting : waiting_) {
        if (closed.insert(&tallies_of(waiting)).second) tallies_of(waiting).close_round();
      }
      large_ = std::exchange(waiting_, {});
    }
    const Entry& entry = batch_.entries[large_.front()];
    OpenItem& item = open_.emplace_back(OpenItem{large_.front(), ItemProgress(batch_.shape_of(entry))});
    large_.pop_front();
    if (!entry.resumes) continue;
    item.journal = Journal::open(planner_.paths().journal(entry.item),
                                 [&](const SlabRecord& record) { item.progress.record(record); });
    set_aside(std::prev(open_.end()));
  }
}

bool Scheduler::set_aside(std::list<OpenItem>::iterator item) {
  Entry& entry = batch_.entries[item->entry];
  const Shape& shape = batch_.shape_of(entry);
  BatchTallies& tallies = tallies_of(item->entry);
  if (tallies.is_complete(shape) || !item->progress.has_reached(tallies.end_pass(shape))) return false;
  for (Index group = 0; group < shape.groups; ++group) tallies.add(entry.item, shape, item->progress.tallies(group));
  entry.resumes = true;
  waiting_.push_back(item->entry);
  open_.erase(item);
  return true;
}

std::optional<Task> Scheduler::next_chore() {
  for (OpenItem& item : open_) {
    if (item.has_chore || (item.journal && !item.progress.is_complete())) continue;
    item.has_chore = true;
    Assignment chore = assignment(item.journal ? Assignment::Kind::publish : Assignment::Kind::prepare, item.entry);
    if (item.journal) chore.findings = item.progress.findings();
    return Task{{std::move(chore)}};
  }
  return std::nullopt;
}

std::optional<Task> Scheduler::next_task() {
  std::optional<Task> task = next_slab();
  if (!task) task = next_small_items();
  if (task) unassigned_work_ -= task->work;
  return task;
}

std::optional<Task> Scheduler::next_slab() {
  for (OpenItem& item : open_) {
    const Shape& shape = batch_.shape_of(batch_.entries[item.entry]);
    const std::optional<Share> share =
        item.journal ? item.progress.claim(tallies_of(item.entry).end_pass(shape)) : std::nullopt;
    if (!share) continue;
    Assignment slab = assignment(Assignment::Kind::slab, item.entry);
    slab.share = *share;
    for (const Tally& tally : item.progress.tallies(share->groups.first)) {
      const auto& counts_for = shape.passes[slab.tallies.size()].counts_for;
      // Passes after a crop count other slices, and have no use for the tally.
      const bool is_alike = shape.passes[slab.tallies.size()].slices == shape.passes[share->pass].slices;
      slab.tallies.push_back(!counts_for ? tally : tally.window(is_alike ? counts_for(share->slices) : Range{}));
    }
    tallies_of(item.entry).share(shape, slab.tallies);
    slab.offsets = item.journal->header().offsets;
    return Task{{std::move(slab)}, shape.work_of(*share)};
  }
  return std::nullopt;
}

std::optional<Task> Scheduler::next_small_items() {
  if (small_.empty()) return std::nullopt;
  constexpr Index kMostItems = 256;  // each holds a plan, and an open file while it is written
  const std::size_t place = batch_.entries[small_.front()].shape;
  const Shape& shape = batch_.shapes[place];
  Task task;
  Index room = std::clamp<Index>(shape.whole_groups / shape.groups, 1, kMostItems);
  for (; room > 0 && !small_.empty() && batch_.entries[small_.front()].shape == place; --room, small_.pop_front()) {
    task.assignments.push_back(assignment(Assignment::Kind::whole, small_.front()));
    task.assignments.back().share = shape.whole({0, shape.groups});
    task.work += shape.work();
  }
  return task;
}

void Scheduler::remove_checkpoints(const Entry& entry, const Share& done) const {
  const fs::path folder = planner_.paths().checkpoints(entry.item);
  if (!fs::exists(folder)) return;
  const ItemPlan plan = planner_.plan(entry.item);
  const Pass pass = done.pass_in(plan);
  for (Index volume = done.groups.first * plan.group_volumes; volume < done.groups.end() * plan.group_volumes;
       ++volume) {
    for (int stage = pass.first_stage; stage < pass.end_stage; ++stage)
      remove_tree(planner_.paths().checkpoints(entry.item, volume, stage));
  }
}

void Scheduler::record(const Outcome& outcome) {
  Entry& entry = batch_.entries[outcome.entry];
  if (entry.state != Entry::State::pending) return;  // another of its slabs has failed
  const auto item = std::ranges::find(open_, outcome.entry, &OpenItem::entry);
  if (outcome.state == Outcome::State::failed) {
    entry.state = Entry::State::failed;
    entry.error = outcome.error;
  } else if (outcome.kind == Assignment::Kind::prepare) {
    item->journal = Journal::create(planner_.paths().journal(entry.item), {batch_.recipe_of(entry), outcome.offsets});
    item->has_chore = false;
  } else if (outcome.kind == Assignment::Kind::slab) {
    item->journal.value().append(outcome.record);
    item->progress.record(outcome.record);
    remove_checkpoints(entry, outcome.record.share);
    if (set_aside(item)) return open_items();
  } else {
    entry.state = Entry::State::done;
    entry.seconds = outcome.record.findings.seconds;
  }
  if (entry.state != Entry::State::pending && item != open_.end()) {
    open_.erase(item);
    open_items();
  }
}

}  // namespace tomobatch
