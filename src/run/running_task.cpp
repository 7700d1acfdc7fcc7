#include "run/running_task.hpp"

#include <set>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "files/interrupt.hpp"
#include "io/fingerprint.hpp"
#include "plan/plain_copy.hpp"
#include "plan/recipe.hpp"
#include "run/item_files.hpp"
#include "run/split_run.hpp"

namespace tomobatch {
namespace {

// Host memory that any item takes meanwhile: for gzip and small gaps, and for its pictures.
constexpr std::size_t kReadingBytes = 2 << 20;
constexpr std::size_t kSealingBytes = 8 << 20;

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
double RunningTask::for_each_sound(Action action, Index at_once) {
  const Stopwatch stopwatch;
  std::vector<Running*> sound;
  for (Running& running : running_) {
    if (running.is_sound()) sound.push_back(&running);
  }
  std::atomic<std::size_t> next = 0;
  device_.threads().for_each(at_once, [&](Index /*thread*/) {
    for (std::size_t place = next++; place < sound.size(); place = next++) {
      try {
        device_.attach_thread();
        action(*sound[place]);
      } catch (const std::exception&) {
        record_failure(sound[place]->outcome);
        sound[place]->groups.clear();
      }
    }
  });
  return stopwatch.seconds();
}

std::size_t RunningTask::spare_bytes() const {
  constexpr std::size_t kShare = 32;  // of the memory, for each of the reader, the writer and the chores
  const Budget& budget = machine_.budget;
  if (device_.kind() == DeviceKind::gpu) return budget.host_bytes / kShare;
  const std::size_t planned = running_.front().assignment.is_chore() ? 0 : footprint().overlapped();
  return std::min(budget.bytes / kShare, (budget.bytes - std::min(planned, budget.bytes)) / 3);
}

Index RunningTask::items_at_once(std::size_t bytes) const {
  return std::min<Index>(
      {std::ssize(running_), device_.threads().size(), static_cast<Index>(1 + spare_bytes() / bytes)});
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
    for (auto& [stage, files] : running.plan.exports) files.sign(running.plan.recipe);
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
  std::size_t each = kReadingBytes;
  for (const Running& running : running_) {
    const StoredArray& input = running.plan.input.array;
    const std::size_t block = input.open_values ? std::min<std::size_t>(input.block_bytes, input.plain_bytes()) : 0;
    if (running.is_sound()) each = std::max(each, kReadingBytes + reader_bytes(running.plan) + block);
  }
  const Index at_once = items_at_once(each);
  const std::size_t spare = (spare_bytes() - (at_once - 1) * each) / at_once;
  const auto load_sharing = [&](Running& running) {
    running.plan.input.array.spare_bytes = spare;
    load_item(running);
  };
  const double seconds = for_each_sound(load_sharing, at_once);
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

void RunningTask::write_whole_item(Running& running, std::size_t spare_bytes) {
  const Item& item = running.assignment.item;
  const fs::path partial = planner_.paths().temporary(item.name);
  const Stopwatch stopwatch;
  const ResultOffsets offsets = create_result(partial, planner_.result_header(item, running.plan, device_.name()));
  for (RunningGroup& group : running.groups) group.write(partial, offsets);
  running.groups.clear();
  Findings& findings = running.outcome.record.findings;
  findings.note_flaws(running.plan);
  findings.seconds += stopwatch.seconds();
  running.outcome.warnings = findings.notes;
  seal_result(planner_, running.assignment, running.plan, partial, findings, device_, spare_bytes);
  findings = {.seconds = findings.seconds};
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
  const Index at_once = items_at_once(kSealingBytes);
  const std::size_t spare = (spare_bytes() - (at_once - 1) * kSealingBytes) / at_once;
  double seconds = for_each_sound([&](Running& running) { write_whole_item(running, spare); }, at_once);
  seconds += for_each_sound([&](Running& running) { File(sealed(running), File::Mode::write).sync(); }, at_once);
  seconds += for_each_sound(
      [&](Running& running) { name_result(planner_, running.assignment, running.plan, sealed(running)); });
  return seconds + for_each_sound([&](Running& running) {
           const fs::path folder = paths.result(running.assignment.item).parent_path();
           if (folders.insert(folder).second) sync_folder(folder);
         });
}

double RunningTask::do_chore() {
  return for_each_sound([&](Running& running) {
    Assignment& chore = running.assignment;
    if (chore.kind == Assignment::Kind::prepare) {
      running.plan.input.array.spare_bytes = spare_bytes();
      running.outcome.offsets = prepare_item(planner_, chore.item, running.plan, device_);
    } else {
      chore.findings.note_flaws(running.plan);
      running.outcome.warnings = chore.findings.notes;
      publish_item(planner_, chore, running.plan, device_, spare_bytes());
      running.outcome.record.findings.seconds = chore.findings.seconds;
    }
  });
}

}  // namespace tomobatch
