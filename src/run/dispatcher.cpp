#include "run/dispatcher.hpp"

#include <fmt/format.h>

#include "core/log.hpp"
#include "files/claim.hpp"
#include "files/interrupt.hpp"
#include "io/serialization.hpp"
#include "resume/run_lock.hpp"
#include "run/progress.hpp"

namespace tomobatch {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollInterval{1};
constexpr milliseconds kOneRankInterval{50};  // one rank has no messages to poll for
constexpr double kProgressSeconds = 0.5;
constexpr double kClaimCheckSeconds = 1;
constexpr int kMostTasksOnRank = 3;  // one each being read, computed and written

}  // namespace

Dispatcher::Dispatcher(Ranks& ranks, Worker& own_worker, Batch& batch, const Planner& planner)
    : ranks_(ranks),
      own_worker_(own_worker),
      batch_(batch),
      planner_(planner),
      loads_(ranks.size()),
      usage_(ranks.size()) {}

void Dispatcher::run() {
  scheduler_.emplace(batch_, planner_, ranks_.size());
  warnings_ = {};
  ProgressDisplay display(batch_.pending_work());
  const auto is_busy = [](const Load& load) { return load.unwritten + load.chores > 0; };
  Stopwatch since_check;
  for (hand_out(); std::ranges::any_of(loads_, is_busy); hand_out()) {
    take_in(own_worker_.take_report(ranks_.size() > 1 ? kPollInterval : kOneRankInterval));
    while (const std::optional<std::string> message = ranks_.poll()) take_in(unpack<Report>(*message));
    display.update(usage_, batch_);
    if (since_check.seconds() < kClaimCheckSeconds) continue;
    since_check = {};
    check_claim();
  }
}

void Dispatcher::hand_out() {
  if (stopping_) return;
  for (int rank = ranks_.size() - 1; rank >= 0; --rank) {
    if (loads_[rank].chores > 0) continue;
    std::optional<Task> chore = scheduler_->next_chore();
    if (!chore) break;
    give(rank, std::move(*chore));
  }
  if (waiting_for_team_ && !give_waiting_task()) return;
  // Idle ranks come first. A busy one reads ahead, but not near the end, where the task is better left to whichever
  // rank turns out to be free first.
  for (const int uncomputed : {0, 1}) {
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      if (loads_[rank].uncomputed != uncomputed || loads_[rank].unwritten >= kMostTasksOnRank) continue;
      if (uncomputed > 0 && ranks_.size() > 1 && scheduler_->unassigned_work() < ranks_.size() * last_task_work_)
        return;
      std::optional<Task> task = scheduler_->next_task();
      if (!task) return;
      last_task_work_ = task->work;
      if (task->assignments.front().share.split_ranks <= 1) {
        give(rank, std::move(*task));
        continue;
      }
      waiting_for_team_ = std::move(task);
      if (!give_waiting_task()) return;
    }
  }
}

bool Dispatcher::give_waiting_task() {
  const int size = waiting_for_team_->assignments.front().share.split_ranks;
  std::vector<int> idle;
  for (int rank = 0; rank < ranks_.size() && std::ssize(idle) < size; ++rank) {
    if (loads_[rank].uncomputed == 0) idle.push_back(rank);
  }
  if (std::ssize(idle) < size) return false;
  Task task = *std::exchange(waiting_for_team_, {});
  task.team = {++last_team_, idle};
  task.work /= size;
  for (const int rank : idle) give(rank, task);
  return true;
}

void Dispatcher::cancel(const Roster& team) {
  if (team.id == 0 || !cancelled_teams_.insert(team.id).second) return;
  for (const int rank : team.ranks) {
    rank == 0 ? own_worker_.cancel(team.id) : ranks_.send(rank, pack(Order{Order::Kind::cancel, {.team = {team.id}}}));
  }
}

void Dispatcher::give(int rank, Task task) {
  Load& load = loads_[rank];
  if (task.assignments.front().is_chore()) {
    ++load.chores;
  } else {
    ++load.uncomputed;
    ++load.unwritten;
  }
  if (rank == 0) return own_worker_.give(std::move(task));
  ranks_.send(rank, pack(Order{Order::Kind::work, std::move(task)}));
}

void Dispatcher::take_in(const Report& report) {
  Load& load = loads_[report.rank];
  load.uncomputed -= report.computed_tasks;
  load.unwritten -= report.finished_tasks;
  load.chores -= report.finished_chores;
  usage_[report.rank] = report.usage;
  for (const Outcome& outcome : report.outcomes) record(outcome, report.rank);
  if (report.stop_requested || !fatal_error_.empty()) stop_all();
}

void Dispatcher::record(const Outcome& outcome, int rank) {
  const Entry& entry = batch_.entries[outcome.entry];
  const auto end_run = [&](const std::string& error) {
    if (fatal_error_.empty()) fatal_error_ = ranks_.size() > 1 ? fmt::format("rank {}: {}", rank, error) : error;
  };
  if (outcome.state == Outcome::State::helped) return;
  if (outcome.state != Outcome::State::done) cancel(outcome.team);
  if (outcome.state == Outcome::State::stopped) return;
  if (outcome.state == Outcome::State::fatal) return end_run(outcome.error);
  if (outcome.state == Outcome::State::failed && entry.state == Entry::State::pending && batch_.entries.size() > 1) {
    log::note(entry.item.name + " failed; the others go on");
  }
  if (outcome.state == Outcome::State::done)
    for (const auto& [warning, count] : outcome.warnings) warnings_.add(entry.item, warning, count);
  try {
    scheduler_->record(outcome);
  } catch (const std::exception& error) {
    end_run(error.what());
  }
}

void Dispatcher::check_claim() {
  try {
    require_claim();
  } catch (const ResourceError& error) {
    if (fatal_error_.empty()) fatal_error_ = error.what();
    stop_all();
  }
}

void Dispatcher::stop_all() {
  if (std::exchange(stopping_, true)) return;
  request_stop();
  for (int rank = 1; rank < ranks_.size(); ++rank) ranks_.send(rank, pack(Order{Order::Kind::stop}));
}

int serve_orders(Ranks& ranks, Worker& worker, const OutputPaths& paths) {
  std::optional<RunLock> lock;
  Stopwatch since_report;
  Report last;
  while (true) {
    while (const std::optional<std::string> message = ranks.poll()) {
      auto order = unpack<Order>(*message);
      if (order.kind == Order::Kind::join) {
        lock.emplace(RunLock::join(paths));
        continue;
      }
      if (order.kind == Order::Kind::work) {
        worker.give(std::move(order.task));
        continue;
      }
      if (order.kind == Order::Kind::cancel) {
        worker.cancel(order.task.team.id);
        continue;
      }
      request_stop();
      if (order.kind == Order::Kind::quit) return order.exit_status;
    }
    Report report = worker.take_report(kPollInterval);
    const bool has_advanced = report.usage.work > last.usage.work && since_report.seconds() > kProgressSeconds;
    if (!report.has_news() && !has_advanced && report.stop_requested == last.stop_requested) continue;
    report.rank = ranks.rank();
    ranks.send(0, pack(report));
    since_report = {};
    last = std::move(report);
  }
}

void summon_ranks(Ranks& ranks) {
  for (int rank = 1; rank < ranks.size(); ++rank) ranks.send(rank, pack(Order{Order::Kind::join}));
}

void dismiss_ranks(Ranks& ranks, int exit_status) {
  for (int rank = 1; rank < ranks.size(); ++rank)
    ranks.send(rank, pack(Order{.kind = Order::Kind::quit, .exit_status = exit_status}));
}

}  // namespace tomobatch
