#include "run/progress.hpp"

#include <fmt/format.h>

#include "core/log.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

constexpr int kBarWidth = 20;
constexpr Index kFailuresShown = 20;

void print_failures(const Batch& batch) {
  Index shown = 0;
  for (const Entry& entry : batch.entries) {
    if (entry.state == Entry::State::failed && ++shown <= kFailuresShown)
      log::error(fmt::format("{} failed: {}", entry.item.name, entry.error));
  }
  if (shown > kFailuresShown) log::error(fmt::format("and {} more, which index.h5 lists", shown - kFailuresShown));
}

}  // namespace

ProgressDisplay::~ProgressDisplay() { log::set_status(""); }

void ProgressDisplay::update(std::span<const Usage> ranks, const Batch& batch) {
  const double waited = since_shown_.seconds();
  if (waited < 0.1 || total_work_ <= 0) return;
  double work = 0;
  for (const Usage& usage : ranks) work += usage.work;
  const double share = std::min(1.0, work / total_work_);
  static const bool on_terminal = log::is_terminal();
  if (!on_terminal && waited < (share >= share_shown_ + 0.1 ? 2 : 300)) return;
  since_shown_ = {};
  share_shown_ = share;

  const std::string left = share > 0 ? format_duration(running_.seconds() * (1 - share) / share) + " left" : "starting";
  const Index ended = std::ssize(batch.entries) - batch.count(Entry::State::pending);
  const std::string text = fmt::format("{:3.0f}%, {} of {}, {}", std::floor(100 * share), ended,
                                       count_of(std::ssize(batch.entries), "item"), left);
  if (!on_terminal) return log::note("progress: " + text);
  log::set_status(
      fmt::format("[{:-<{}}] {}", std::string(static_cast<std::size_t>(share * kBarWidth), '#'), kBarWidth, text));
}

void print_summary(const Batch& batch, Index skipped, std::span<const Usage> ranks, const Machine& machine,
                   const char* solver, double seconds) {
  print_failures(batch);
  std::string counts =
      fmt::format("{} of {} done", batch.count(Entry::State::done), count_of(std::ssize(batch.entries), "item"));
  if (skipped > 0) counts += fmt::format(" ({} skipped as already finished)", skipped);
  if (const Index failed = batch.count(Entry::State::failed); failed > 0) counts += fmt::format(", {} failed", failed);
  if (const Index pending = batch.count(Entry::State::pending); pending > 0)
    counts += fmt::format(", {} unfinished", pending);
  log::note(fmt::format("{} in {}", counts, format_duration(seconds)));

  Usage all;
  double gups = 0;
  for (const Usage& usage : ranks) {
    all.read_seconds += usage.read_seconds;
    all.compute_seconds += usage.compute_seconds;
    all.write_seconds += usage.write_seconds;
    all.solver_seconds += usage.solver_seconds;
    all.peak_bytes = std::max(all.peak_bytes, usage.peak_bytes);
    all.peak_host_bytes = std::max(all.peak_host_bytes, usage.peak_host_bytes);
    if (!usage.projector.empty()) all.projector = usage.projector;
    if (usage.solver_seconds > 0) gups += usage.updates / usage.solver_seconds / 1e9;
  }
  if (all.peak_bytes == 0) return;
  log::note(fmt::format("time: read {}, compute {}, write {} (overlapped{})", format_duration(all.read_seconds),
                        format_duration(all.compute_seconds), format_duration(all.write_seconds),
                        ranks.size() > 1 ? ", summed over ranks" : ""));
  log::note(fmt::format("memory: at most {} of data on a rank, of {} allowed", format_bytes_closely(all.peak_bytes),
                        format_bytes_closely(machine.budget.bytes)));
  if (all.peak_host_bytes > 0)
    log::note(fmt::format("beside the GPU: {} in host memory, of {} allowed", format_bytes(all.peak_host_bytes),
                          format_bytes(machine.budget.host_bytes)));
  if (gups > 0)
    log::note(fmt::format("{}: {:.{}f} GUPS over {} ({})", solver, gups, gups < 100 ? 2 : 0,
                          format_duration(all.solver_seconds), all.projector));
}

}  // namespace tomobatch
