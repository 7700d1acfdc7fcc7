#include "run/worker.hpp"

#include "files/interrupt.hpp"

namespace tomobatch {

Worker::Worker(const Planner& planner, const Machine& machine, Device& device, Ranks& ranks)
    : planner_(planner), machine_(machine), device_(device), ranks_(ranks) {
  if (machine.budget.host_bytes > 0) device.host_memory().set_limit(machine.budget.host_bytes);
  for (const auto loop : {&Worker::load_tasks, &Worker::compute_tasks, &Worker::write_tasks, &Worker::do_chores})
    threads_.emplace_back(loop, this);
}

Worker::~Worker() {
  to_load_.close();
  chores_.close();
  device_.stop().abort();  // the rest of a team may be gone
}

void Worker::give(Task task) { (task.assignments.front().is_chore() ? chores_ : to_load_).push(std::move(task)); }

Report Worker::take_report(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return report_.has_news(); });
  report_.stop_requested = stop_requested();
  return std::exchange(report_, {.usage = report_.usage});
}

template <class Change>
void Worker::update(Change change) {
  const std::scoped_lock lock(mutex_);
  change();
  changed_.notify_all();
}

void Worker::attach(RunningTask& task) {
  try {
    device_.attach_thread();
  } catch (const std::exception&) {
    task.fail_all();
  }
}

void Worker::cancel(int team) {
  update([&] {
    cancelled_teams_.insert(team);
    if (running_team_ == team) device_.stop().abort();
  });
  ranks_.abandon_team(team);
}

void Worker::take_up(const RunningTask& task) {
  const std::scoped_lock lock(mutex_);
  running_team_ = task.team().id;
  device_.stop().reset();
  if (cancelled_teams_.contains(running_team_)) device_.stop().abort();
}

// Only the loader reserves, and for one task after the other. All else only releases, so in the end the task has the
// device to itself. It then goes on even if it is estimated above the budget, since no wait could help it.
void Worker::reserve(std::size_t bytes, std::size_t held) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return reserved_ + bytes <= machine_.budget.bytes || reserved_ == held; });
  reserved_ += bytes;
}

void Worker::load_tasks() {
  std::size_t planned = 0;
  while (std::optional<Task> given = to_load_.pop()) {
    auto task = std::make_unique<RunningTask>(std::move(*given), planner_, machine_, device_);
    attach(*task);
    const Footprint footprint = task->footprint();
    planned = std::clamp(footprint.overlapped(), planned, machine_.budget.bytes);
    device_.memory().set_limit(planned);
    reserve(footprint.loaded, 0);
    const double seconds = task->load();
    update([&] { report_.usage.read_seconds += seconds; });
    to_compute_.wait_until_idle();
    reserve(footprint.peak - footprint.loaded, footprint.loaded);
    to_compute_.push({std::move(task), footprint});
  }
  to_compute_.close();
}

void Worker::compute_tasks() {
  RunContext context{device_, planner_.job().resources.number("checkpoint_seconds")};
  double work_done = 0;
  while (std::optional<Admitted> admitted = to_compute_.pop()) {
    RunningTask& task = *admitted->task;
    attach(task);
    take_up(task);
    context.report_progress = [&](double share) {
      const std::scoped_lock lock(mutex_);
      report_.usage.work = work_done + share * task.work();
    };
    std::size_t borrowed = 0;
    context.borrow = [&](std::size_t bytes) {
      // A card is the rank's own, but the host's memory is also its file cache, and other programs'.
      const std::scoped_lock lock(mutex_);
      if (device_.kind() != DeviceKind::gpu || reserved_ + bytes > machine_.budget.bytes) return false;
      reserved_ += bytes, borrowed += bytes;
      device_.memory().set_limit(reserved_);
      return true;
    };
    const double seconds = task.compute(context, ranks_);
    work_done += task.work();
    update([&] {
      reserved_ -= borrowed + admitted->footprint.peak - admitted->footprint.output;
      ++report_.computed_tasks;
      Usage& usage = report_.usage;
      usage.compute_seconds += seconds;
      usage.solver_seconds = context.solver_seconds;
      usage.updates = context.updates;
      usage.peak_bytes = device_.memory().peak_held();
      if (machine_.budget.host_bytes > 0) usage.peak_host_bytes = device_.host_memory().peak_held();
      if (!stop_requested()) usage.work = work_done;
      usage.projector = context.projector_name;
    });
    to_write_.wait_until_idle();
    to_write_.push(std::move(*admitted));
  }
  to_write_.close();
}

void Worker::write_tasks() {
  while (std::optional<Admitted> admitted = to_write_.pop()) {
    attach(*admitted->task);
    const double seconds = admitted->task->write();
    std::vector<Outcome> outcomes = std::move(*admitted->task).outcomes();
    update([&] {
      reserved_ -= admitted->footprint.output;
      ++report_.finished_tasks;
      report_.usage.write_seconds += seconds;
      std::ranges::move(outcomes, std::back_inserter(report_.outcomes));
    });
  }
}

void Worker::do_chores() {
  while (std::optional<Task> given = chores_.pop()) {
    const bool reads = given->assignments.front().kind == Assignment::Kind::prepare;
    RunningTask chore(std::move(*given), planner_, machine_, device_);
    const double seconds = chore.do_chore();
    update([&] {
      ++report_.finished_chores;
      (reads ? report_.usage.read_seconds : report_.usage.write_seconds) += seconds;
      report_.outcomes.push_back(std::move(chore).outcomes().front());
    });
  }
}

}  // namespace tomobatch
