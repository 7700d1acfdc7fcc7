#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/devices.hpp"
#include "core/log.hpp"
#include "files/interrupt.hpp"
#include "io/serialization.hpp"
#include "mpi/world.hpp"
#include "run/dispatcher.hpp"
#include "run/run_batch.hpp"

namespace tomobatch {
namespace {

/// Thrown on every rank alike, once rank 0 has printed the cause.
struct SharedFailure {
  ExitStatus status;
};

template <class T>
struct Attempt {
  T value;
  std::string error;
  bool is_job_error = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(value, error, is_job_error);
  }
};

/// Runs `action` on every rank and gives all their values. If it fails anywhere, all ranks end with one message.
template <class Action>
auto on_all_ranks(Ranks& ranks, Action action) {
  using T = decltype(action());
  Attempt<T> own;
  try {
    own.value = action();
  } catch (const std::exception& error) {
    own.error = error.what();
    own.is_job_error = dynamic_cast<const JobError*>(&error) != nullptr;
  }
  std::vector<T> values;
  for (const std::string& bytes : ranks.exchange(pack(own))) {
    auto attempt = unpack<Attempt<T>>(bytes);
    if (!attempt.error.empty()) {
      if (ranks.rank() == 0)
        log::error(values.empty() ? attempt.error : fmt::format("rank {}: {}", values.size(), attempt.error));
      throw SharedFailure{attempt.is_job_error ? ExitStatus::invalid : ExitStatus::failed};
    }
    values.push_back(std::move(attempt.value));
  }
  return values;
}

struct Opened {
  std::string device;
  std::size_t budget = 0;
  std::string origin;
  std::size_t host_bytes = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(device, budget, origin, host_bytes);
  }
};

void log_seating(const Job& job, std::span<const RankFacts> facts, std::span<const Seat> seats,
                 std::span<const Opened> opened) {
  const auto without = std::ranges::find_if(facts, [](const RankFacts& rank) { return rank.gpus.empty(); });
  if (job.resources.text("device") == "auto") {
    log::note(without == facts.end()
                  ? "device auto: took the GPU"
                  : fmt::format("device auto: took the CPU, since on {} {}", without->host, without->why_no_gpu));
  }
  for (std::size_t rank = 0; rank < facts.size(); ++rank) {
    const std::optional<int> gpu = seats[rank].gpu;
    log::note(fmt::format(
        "rank {} on {}: {}{}", rank, facts[rank].host, opened[rank].device,
        gpu ? fmt::format(", number {} of {}, UUID {:.8}", *gpu, facts[rank].gpus.size(), facts[rank].gpus[*gpu])
            : ""));
  }
  for (const std::string& warning : seating_warnings(facts, seats)) log::warning(warning);
}

ExitStatus run_on(Ranks& ranks, const JobOptions& options, const Stopwatch& since_start) {
  std::optional<Job> job;
  std::optional<Planner> planner;
  const std::vector<RankFacts> facts = on_all_ranks(ranks, [&] {
    planner.emplace(job.emplace(load_job(options.source)));
    return inspect_rank(ranks.node_ranks().front(), job->resources.text("device"));
  });

  std::vector<Seat> seats;
  std::unique_ptr<Device> device;
  const std::vector<Opened> opened = on_all_ranks(ranks, [&] {
    const DeviceKind kind = choose_device(job->resources.text("device"), facts);
    seats = assign_seats(facts, kind == DeviceKind::gpu);
    Seat& seat = seats[ranks.rank()];
    if (job->resources.has("threads")) seat.threads = job->resources.integer("threads");
    device = open_device(seat);
    const Budget budget = budget_of(*job, kind, seat);
    return Opened{device->name(), budget.bytes, budget.origin, budget.host_bytes};
  });

  // Any rank may get any task, so the smallest budget holds for all.
  const Opened& smallest = *std::ranges::min_element(opened, {}, &Opened::budget);
  const Machine machine{
      model_of(device->kind(), seats[0].threads),
      {smallest.budget, smallest.origin, std::ranges::min(opened, {}, &Opened::host_bytes).host_bytes},
      ranks.size(),
      std::ranges::max(seats, {}, &Seat::gpu_sharers).gpu_sharers};
  Worker worker(*planner, machine, *device, ranks);
  ExitStatus status = ExitStatus::failed;
  try {
    if (ranks.rank() > 0) return static_cast<ExitStatus>(serve_orders(ranks, worker, planner->paths()));
    log_seating(*job, facts, seats, opened);
    status = run_batch(*planner, machine, ranks, worker, options.overwrite, since_start);
  } catch (const std::exception&) {
    request_stop();
    if (ranks.rank() > 0) throw;
    status = report_exception();
  }
  dismiss_ranks(ranks, static_cast<int>(status));
  return status;
}

}  // namespace

ExitStatus run_command(const JobOptions& options) {
  const Stopwatch since_start;
  stop_on_signals();
  std::unique_ptr<Ranks> ranks = join_world();
  ExitStatus status = ExitStatus::failed;
  try {
    status = run_on(*ranks, options, since_start);
  } catch (const SharedFailure& failure) {
    status = failure.status;
  } catch (const std::exception&) {
    // The others cannot be told in an orderly way, and must not wait for this rank.
    status = report_exception();
    abort_world(static_cast<int>(status));
  }
  leave_world(std::move(ranks));
  return status;
}

}  // namespace tomobatch
