#include "run/run_batch.hpp"

#include <fmt/format.h>

#include <set>

#include "core/log.hpp"
#include "core/text.hpp"
#include "files/interrupt.hpp"
#include "resume/earlier_runs.hpp"
#include "resume/run_lock.hpp"
#include "run/dispatcher.hpp"
#include "run/progress.hpp"
#include "run/reporting.hpp"

namespace tomobatch {
namespace {

void announce(const Batch& batch, const Machine& machine) {
  for (const std::string& warning : batch.warnings) log::warning(warning);
  const Index failed = batch.count(Entry::State::failed);
  const Index resumed = batch.count_begun();
  log::note(fmt::format(
      "{} to do on {}{}{}", count_of(batch.count(Entry::State::pending), "item"), count_of(machine.ranks, "rank"),
      resumed > 0 ? fmt::format(", resuming {}", resumed) : "",
      failed > 0 ? fmt::format("; {} cannot be done, as the summary or 'tomobatch check' explains", failed) : ""));
}

/// Removes all that no later run can use.
void tidy_work_folder(const Batch& batch, const OutputPaths& paths) {
  remove_tree(paths.temporary());
  if (batch.count(Entry::State::pending) == 0) remove_tree(paths.side_copies());
  if (!fs::exists(paths.work())) return;
  for (const Entry& entry : batch.entries) {
    if (entry.state == Entry::State::done && !entry.has_successor) remove_tree(paths.folder(entry.item));
  }
  if (fs::is_empty(paths.work())) remove_tree(paths.work());
}

/// Work on an input that the job no longer names is kept, since the job may name it again.
void warn_of_orphans(const Batch& batch, const OutputPaths& paths) {
  if (!fs::exists(paths.work())) return;
  std::set<fs::path> folders{fs::directory_iterator(paths.work()), fs::directory_iterator()};
  folders.erase(paths.side_copies());
  for (const Entry& entry : batch.entries) folders.erase(paths.folder(entry.item));
  if (const Index count = std::ranges::count(batch.entries, true, &Entry::has_successor); count > 0) {
    log::warning(fmt::format(
        "another job has begun to replace {} of this one. Its work is kept in {}, and goes on when it is run again",
        count_of(count, "result"), paths.work().string()));
  }
  for (const fs::path& folder : folders)
    log::warning(folder.string() +
                 " is unfinished work on an item that is not in this job. Delete it to free its space");
}

/// All that carries the old map goes before that map does, so that no later run can take it for the new one's.
void drop_old_maps(Batch& batch, const OutputPaths& paths) {
  for (Pool& pool : batch.pools) {
    if (!std::exchange(pool.starts_over, false)) continue;
    for (const std::size_t place : pool.entries) {
      Entry& entry = batch.entries[place];
      if (std::exchange(entry.has_wrong_map, false)) remove_tree(paths.result(entry.item));
      remove_tree(paths.folder(entry.item));
    }
    remove_tree(paths.batch_tallies(batch.entries[pool.entries[0]].item));
  }
}

/// An item that has failed since it was counted, or succeeded since it was left out, changes the map of its pool.
/// Returns whether any pool starts over for that.
bool reopen_wrong_maps(Batch& batch, const OutputPaths& paths) {
  if (batch.count(Entry::State::pending) > 0) return false;
  for (Pool& pool : batch.pools) {
    if (!BatchTallies(batch, pool, paths).covers_those_done(batch)) start_over(batch, pool);
  }
  return std::ranges::any_of(batch.pools, &Pool::starts_over);
}

void gather(const Batch& batch, const Planner& planner) {
  const OutputPaths& paths = planner.paths();
  const std::vector<IndexRow> rows = batch.index_rows();
  const fs::path partial = paths.temporary("index");
  write_index(partial, rows);
  require_room_for_index(paths.index());
  publish_file(partial, paths.index());
  publish_report(batch, planner, rows);
  if (const Settings& output = planner.job().output; output.has("merged") && batch.count(Entry::State::pending) == 0) {
    write_merged(partial, paths.directory(), rows);
    const fs::path merged = paths.directory() / output.text("merged");
    require_room_for_index(merged);
    publish_file(partial, merged);
  }
}

}  // namespace

ExitStatus run_batch(const Planner& planner, const Machine& machine, Ranks& ranks, Worker& worker, bool overwrite,
                     const Stopwatch& since_start) {
  const OutputPaths& paths = planner.paths();
  Batch batch = plan_batch(planner, machine);
  if (!fs::exists(paths.directory())) fail_what_cannot_fit(batch, machine);  // before anything is written
  make_folders(paths.directory());
  const RunLock lock = RunLock::take(paths, ranks.size());
  summon_ranks(ranks);
  find_earlier_work(batch, planner, overwrite);
  fail_what_cannot_fit(batch, machine);
  Index skipped = batch.count(Entry::State::done);
  share_out(batch, machine);
  tidy_work_folder(batch, paths);
  disk_need(batch, planner, machine.ranks).require(paths.directory());
  announce(batch, machine);
  warn_of_orphans(batch, paths);

  make_folders(paths.temporary());
  if (batch.count(Entry::State::pending) > 0) planner.inflate_side_files();
  Dispatcher dispatcher(ranks, worker, batch, planner);
  drop_old_maps(batch, paths);
  dispatcher.run();
  while (dispatcher.fatal_error().empty() && reopen_wrong_maps(batch, paths)) {
    log::note("the items that are done are not those that the batch's map was made from, so it is made anew");
    fail_what_cannot_fit(batch, machine);
    drop_old_maps(batch, paths);
    planner.inflate_side_files();
    skipped = std::min(skipped, batch.count(Entry::State::done));
    dispatcher.run();
  }
  for (const std::string& warning : dispatcher.warnings().lines(true)) log::warning(warning);

  std::string fatal_error = dispatcher.fatal_error();
  bool stopped = batch.count(Entry::State::pending) > 0;
  try {
    gather(batch, planner);
  } catch (const Stopped&) {
    stopped = true;
  } catch (const std::exception& error) {
    if (fatal_error.empty()) fatal_error = error.what();
  }
  tidy_work_folder(batch, paths);
  print_summary(batch, skipped, dispatcher.usage(), machine, planner.job().has_stage("tv") ? "TV" : "SIRT",
                since_start.seconds());
  if (!fatal_error.empty()) throw ResourceError(fatal_error);
  if (stopped) throw Stopped();
  if (batch.count(Entry::State::done) > 0) {
    if (batch.entries.size() > 1) log::note("report: " + paths.report().string());
    log::note("results: " +
              (batch.entries.size() == 1 ? paths.result(batch.entries[0].item) : paths.directory()).string());
  }
  return batch.count(Entry::State::failed) > 0 ? ExitStatus::failed : ExitStatus::done;
}

}  // namespace tomobatch
