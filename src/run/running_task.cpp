#include "run/running_task.hpp"

#include <set>
#include <thread>

#include "core/channel.hpp"
#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "io/interrupt.hpp"
#include "plan/recipe.hpp"
#include "run/item_files.hpp"
#include "run/split_run.hpp"

namespace tomobatch {
namespace {

/// Must be called while an exception is being handled.
void record_failure(Outcome& outcome) {
  try {
    throw;
  } catch (const Stopped&) {
    outcome.state = Outcome::State::stopped;
  } catch (const ItemError& error) {
    outcome.state = Outcome::State::failed;
    outcome.error = error.what();
  } catch (const std::exception& error) {
    outcome.state = Outcome::State::fatal;
    outcome.error = error.what();
  }
}

}  // namespace

template <class Action>
double RunningTask::for_each_sound(Action action) {
  const Stopwatch stopwatch;
  for (Running& running : running_) {
    if (!running.is_sound()) continue;
    try {
      action(running);
    } catch (const std::exception&) {
      record_failure(running.outcome);
      running.groups.clear();
    }
  }
  return stopwatch.seconds();
}

RunningTask::RunningTask(Task task, const Planner& planner, const Machine& machine, Device& device)
    : planner_(planner), machine_(machine), device_(device), work_(task.work), team_(task.team) {
  for (Assignment& assignment : task.assignments) {
    Running& running = running_.emplace_back();
    running.outcome.kind = assignment.kind;
    running.outcome.entry = assignment.entry;
    running.outcome.record.share = assignment.share;
    running.outcome.team = team_;
    running.assignment = std::move(assignment);
  }
  for_each_sound([&](Running& running) {
    throw_if_stopped();
    running.plan = planner.plan(running.assignment.item);
    running.plan.recipe =
        whole_recipe(running.plan.variant->recipe, running.plan.fingerprint, running.assignment.batch_fingerprint);
    require_same_recipe(running);
  });
}

void RunningTask::require_same_recipe(const Running& running) {
  if (hash_of(running.plan.recipe) == running.assignment.recipe_hash) return;
  throw ItemError(running.assignment.item.path +
                  ": it, or the job, changed during the run. Run again when it is complete");
}

void RunningTask::fail_all() {
  for (Running& running : running_) {
    if (running.is_sound()) record_failure(running.outcome);
    running.groups.clear();
  }
}

void RunningTask::charge(double seconds) {
  for (Running& running : running_)
    running.outcome.record.findings.seconds += seconds / static_cast<double>(running_.size());
}

std::vector<Outcome> RunningTask::outcomes() && {
  std::vector<Outcome> all;
  all.reserve(running_.size());
  for (Running& running : running_) all.push_back(std::move(running.outcome));
  running_.clear();
  return all;
}

Footprint RunningTask::footprint() const {
  if (is_split()) return {.peak = machine_.budget.bytes};
  const auto sound = std::ranges::find_if(running_, &Running::is_sound);
  if (sound == running_.end()) return {};
  const Share& share = sound->assignment.share;
  return footprint_of(sound->plan, machine_.model, share.pass_in(sound->plan), share.slices.count,
                      std::ssize(running_) * share.groups.count);
}

double RunningTask::load() {
  if (is_split()) return 0;
  const double seconds = for_each_sound([&](Running& running) { load_item(running); });
  try {
    planner_.require_same_side_files();
  } catch (const std::exception&) {
    fail_all();
  }
  charge(seconds);
  return seconds;
}

void RunningTask::load_item(Running& running) {
  const Assignment& assignment = running.assignment;
  const std::unique_ptr<ByteSource> source = RunningGroup::input_of(planner_.paths(), running.plan, assignment).open();
  for (Index group = assignment.share.groups.first; group < assignment.share.groups.end(); ++group)
    running.groups.emplace_back(device_, planner_.paths(), running.plan, assignment, group,
                                assignment.share.pass_in(running.plan), assignment.share.slices, *source);
  source->verify();
  // Only now is it certain that what was read belongs to the recipe.
  running.plan.require_same_input(assignment.kind == Assignment::Kind::whole);
  device_.synchronize();
}

void RunningTask::compute_split(RunContext& context, Ranks& ranks) {
  Running& running = running_.front();
  if (!running.is_sound()) return;
  context.forget_solvers();
  const std::unique_ptr<Team> team =
      team_.id == 0 ? std::make_unique<TeamOfOne>() : ranks.join_team(team_.id, team_.ranks, device_.stop());
  run_split_pass(context, *team, planner_, machine_, running.plan, running.assignment, running.outcome.record);
  // A change in a file that any rank has read came before this, since the first rank ends last.
  planner_.require_same_side_files();
  running.plan.require_same_input(false);
  if (team->rank() > 0) running.outcome.state = Outcome::State::helped;
}

double RunningTask::compute(RunContext& context, Ranks& ranks) {
  const Stopwatch stopwatch;
  try {
    is_split() ? compute_split(context, ranks) : run_stages(context);
  } catch (const std::exception&) {
    fail_all();
  }
  for_each_sound([&](Running& running) {
    for (RunningGroup& group : running.groups) group.finish(running.outcome.record);
    device_.synchronize();
  });
  charge(stopwatch.seconds());
  return stopwatch.seconds();
}

void RunningTask::run_stages(RunContext& context) {
  const auto lead = std::ranges::find_if(running_, &Running::is_sound);
  if (lead == running_.end()) return;
  std::vector<RunningGroup*> groups;
  std::vector<Piece*> pieces;
  int first_stage = 0;
  for (Running& running : running_) {
    for (RunningGroup& group : running.groups) {
      first_stage = group.begin();
      groups.push_back(&group);
      std::ranges::copy(group.pieces(), std::back_inserter(pieces));
    }
  }
  // The items have one shape, so one's stages serve all.
  for (int stage = first_stage; stage < lead->assignment.share.pass_in(lead->plan).end_stage; ++stage) {
    throw_if_stopped();
    for (RunningGroup* group : groups) group->enter(stage);
    lead->plan.stages[stage]->run(context, pieces);
    for (RunningGroup* group : groups) group->leave(stage);
  }
  // No other pass has room for a whole volume's weights.
  const Share& share = lead->assignment.share;
  if (share.pass != Share::kAllPasses &&
      lead->plan.overlapping_traits(share.pass_in(lead->plan)).flow == Stage::Flow::whole)
    context.forget_solvers();
}

void RunningTask::write_whole_item(Running& running) {
  const Item& item = running.assignment.item;
  const fs::path partial = planner_.paths().temporary(item.name);
  const Stopwatch stopwatch;
  const ResultOffsets offsets = create_result(partial, planner_.result_header(item, running.plan, device_.name()));
  for (RunningGroup& group : running.groups) group.write(partial, offsets);
  running.groups.clear();
  running.outcome.record.findings.seconds += stopwatch.seconds();
}

void RunningTask::seal_whole_item(Running& running) const {
  try {
    Findings& findings = running.outcome.record.findings;
    const fs::path partial = planner_.paths().temporary(running.assignment.item.name);
    running.outcome.warnings = findings.notes;
    seal_result(planner_, running.assignment, running.plan, partial, findings, device_);
    findings = {.seconds = findings.seconds};
  } catch (const std::exception&) {
    record_failure(running.outcome);
  }
}

double RunningTask::write_whole_items() {
  // Drawing an item's pictures takes as long as writing it, so others do that while the next is written.
  constexpr std::size_t kSealers = 2;
  const Stopwatch stopwatch;
  {
    Channel<Running*> written;
    std::vector<std::jthread> sealers;
    const auto seal = [&] {
      while (const std::optional<Running*> running = written.pop()) seal_whole_item(**running);
    };
    while (sealers.size() < std::min(kSealers, running_.size() - 1)) sealers.emplace_back(seal);
    for_each_sound([&](Running& running) {
      write_whole_item(running);
      written.push(&running);
    });
    written.close();
    seal();
  }
  return stopwatch.seconds();
}

double RunningTask::write() {
  const OutputPaths& paths = planner_.paths();
  if (running_.front().assignment.kind == Assignment::Kind::slab) {
    const double seconds = for_each_sound([&](Running& running) {
      std::set<fs::path> written;
      for (RunningGroup& group : running.groups)
        written.merge(group.write(paths.partial(running.assignment.item), running.assignment.offsets));
      running.groups.clear();
      for (const fs::path& path : written) File(path, File::Mode::write).sync();
    });
    charge(seconds);
    return seconds;
  }
  // Each of these is done for all items before the next, so that they share the waits for the disk.
  std::set<fs::path> folders;
  const auto sealed = [&](const Running& running) {
    return sealed_path(planner_, running.assignment.item, paths.temporary(running.assignment.item.name));
  };
  double seconds = write_whole_items();
  seconds += for_each_sound([&](Running& running) { File(sealed(running), File::Mode::write).sync(); });
  seconds += for_each_sound(
      [&](Running& running) { name_result(planner_, running.assignment, running.plan, sealed(running)); });
  return seconds + for_each_sound([&](Running& running) {
           const fs::path folder = paths.result(running.assignment.item).parent_path();
           if (folders.insert(folder).second) sync_folder(folder);
         });
}

double RunningTask::do_chore() {
  return for_each_sound([&](Running& running) {
    const Assignment& chore = running.assignment;
    if (chore.kind == Assignment::Kind::prepare) {
      running.outcome.offsets = prepare_item(planner_, chore.item, running.plan, device_.name());
    } else {
      running.outcome.warnings = chore.findings.notes;
      publish_item(planner_, chore, running.plan, device_);
      running.outcome.record.findings.seconds = chore.findings.seconds;
    }
  });
}

}  // namespace tomobatch
