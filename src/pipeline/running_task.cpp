#include "pipeline/running_task.hpp"

#include <set>

#include "core/error.hpp"
#include "core/stop.hpp"
#include "core/stopwatch.hpp"
#include "pipeline/item_files.hpp"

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
      running.parts.clear();
    }
  }
  return stopwatch.seconds();
}

RunningTask::RunningTask(Task task, const Planner& planner, Device& device)
    : planner_(planner), device_(device), work_(task.work) {
  for (Assignment& assignment : task.assignments) {
    Outcome outcome{.kind = assignment.kind, .entry = assignment.entry, .record = {assignment.share}};
    running_.push_back({std::move(assignment), std::move(outcome)});
  }
  for_each_sound([&](Running& running) {
    throw_if_stopped();
    running.plan = planner.plan(running.assignment.item);
    require_same_recipe(running, running.plan.fingerprint);
  });
}

void RunningTask::require_same_recipe(const Running& running, const std::string& fingerprint) const {
  if (hash_of(planner_.recipe(fingerprint)) == running.assignment.recipe_hash) return;
  throw ItemError(running.assignment.item.path +
                  ": it, or the job, changed during the run. Run again when it is complete");
}

void RunningTask::fail_all() {
  for (Running& running : running_) {
    if (running.is_sound()) record_failure(running.outcome);
    running.parts.clear();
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

Footprint RunningTask::footprint(const DeviceModel& model) const {
  const auto sound = std::ranges::find_if(running_, &Running::is_sound);
  if (sound == running_.end()) return {};
  const Share& share = sound->assignment.share;
  const Index pieces = std::ssize(running_) * share.volumes.count;
  return footprint_of(sound->plan, model, pieces * share.slices.count, pieces > 1);
}

StoredArray RunningTask::source_of(const Running& running) const {
  const Item& item = running.assignment.item;
  if (const int stage = running.pass().first_stage; stage > 0)
    return running.plan.scratch_array(planner_.paths().scratch(item, stage), stage);
  const StoredArray& input = running.plan.input.array;
  return input.compressed && running.assignment.kind == Assignment::Kind::slab
             ? input.inflated_at(planner_.paths().inflated(item))
             : input;
}

double RunningTask::load() {
  const double seconds = for_each_sound([&](Running& running) { load_item(running); });
  charge(seconds);
  return seconds;
}

void RunningTask::load_item(Running& running) {
  const Share& share = running.assignment.share;
  const Pass pass = running.pass();
  const StoredArray array = source_of(running);
  const std::unique_ptr<ByteSource> source = array.open();
  for (Index volume = share.volumes.first; volume < share.volumes.end(); ++volume) {
    Part& part = running.parts.emplace_back(Part{volume, RawSlab(device_, array, *source, volume, share.slices)});
    part.sides.resize(running.plan.stages.size());
    for (int stage = pass.first_stage; stage <= pass.end_stage && stage < running.plan.stage_count(); ++stage) {
      for (const SideFile& side : running.plan.stages[stage]->side_files()) {
        RawSlab& loaded = part.sides[stage].emplace_back();
        if (side)
          loaded = RawSlab(device_, *side, *side->open(), side->volumes == 1 ? 0 : volume,
                           side->extent().slices == 1 ? Range{0, 1} : share.slices);
      }
    }
  }
  source->verify();
  // Only now is it certain that what was read belongs to the recipe.
  require_same_recipe(running, running.plan.input.fingerprint());
  planner_.require_same_side_files();
  device_.synchronize();
}

double RunningTask::compute(Workshop& workshop) {
  const Stopwatch stopwatch;
  try {
    run_stages(workshop);
  } catch (const std::exception&) {
    fail_all();
  }
  for_each_sound([&](Running& running) { finish_pass(running); });
  charge(stopwatch.seconds());
  return stopwatch.seconds();
}

/// Gives the piece the stage's side files, and the statistics that earlier passes gathered for it.
void RunningTask::enter_stage(const Running& running, Part& part, int stage) {
  Piece& piece = part.piece;
  piece.sides.clear();
  piece.tallies.clear();
  for (RawSlab& side : part.sides[stage]) piece.sides.push_back(std::move(side).decode(device_));
  const std::vector<Tally>& tallies = running.assignment.tallies;
  for (std::size_t pass = 0; pass < tallies.size(); ++pass) {
    if (running.plan.passes[pass].end_stage == stage) piece.tallies.push_back(tallies[pass]);
  }
}

void RunningTask::run_stages(Workshop& workshop) {
  const auto lead = std::ranges::find_if(running_, &Running::is_sound);
  if (lead == running_.end()) return;
  std::vector<Piece*> pieces;
  for (Running& running : running_) {
    for (Part& part : running.parts) {
      part.piece.data = std::move(part.input).decode(device_);
      pieces.push_back(&part.piece);
    }
  }
  // The items have one shape, so one's stages serve all.
  for (int index = lead->pass().first_stage; index < lead->pass().end_stage; ++index) {
    throw_if_stopped();
    const Stage& stage = *lead->plan.stages[index];
    for (Running& running : running_) {
      for (Part& part : running.parts) {
        enter_stage(running, part, index);
        // Only a piece that is a whole volume still lacks rounds here.
        while (std::ssize(part.piece.tallies) < stage.rounds())
          part.piece.tallies.push_back(stage.gather(device_, part.piece));
      }
    }
    stage.run(workshop, pieces);
  }
}

void RunningTask::finish_pass(Running& running) {
  const Pass pass = running.pass();
  const ItemPlan& plan = running.plan;
  SlabRecord& record = running.outcome.record;
  for (Part& part : running.parts) {
    Piece& piece = part.piece;
    if (!piece.error.empty()) throw ItemError(piece.error);
    if (pass.end_stage < plan.stage_count()) {
      enter_stage(running, part, pass.end_stage);
      record.tally = plan.stages[pass.end_stage]->gather(device_, piece);
    } else {
      std::ranges::copy(device_.summarize(piece.data, Field::uniform(1)),
                        std::back_inserter(record.findings.summaries));
      piece.data = encode(device_, std::move(piece.data), plan.result_array({}, 0));
    }
    piece.sides.clear();
    for (const auto& [warning, count] : piece.notes) record.findings.notes[warning] += count;
  }
  if (!pass.stores) {
    running.parts.clear();
    record.findings.notes.clear();  // a later pass runs the same stages, and counts then
  }
  device_.synchronize();
}

void RunningTask::write_parts(Running& running, const fs::path& result, const ResultOffsets& offsets) {
  const ItemPlan& plan = running.plan;
  const Range slices = running.assignment.share.slices;
  const int stage = running.pass().end_stage;
  const bool is_last = stage == plan.stage_count();
  const StoredArray array = is_last
                                ? plan.result_array(result, offsets.data)
                                : plan.scratch_array(planner_.paths().scratch(running.assignment.item, stage), stage);
  const File data_file(array.path, File::Mode::write);
  const File result_file(result, File::Mode::write);
  for (const Part& part : running.parts) {
    write_slab(device_, part.piece.data, array, data_file, part.volume, slices);
    const auto residual = std::as_bytes(std::span(part.piece.residual));
    const Index first_row = part.volume * plan.start.extent.slices + slices.first;
    result_file.write(offsets.residual + first_row * (residual.size() / slices.count), residual);
  }
  running.parts.clear();
  if (running.assignment.kind == Assignment::Kind::whole) return;  // these are flushed together
  data_file.sync();
  if (!is_last) result_file.sync();
}

void RunningTask::write_whole_item(Running& running) {
  const Item& item = running.assignment.item;
  const fs::path partial = planner_.paths().temporary(item.name);
  const Stopwatch stopwatch;
  const ResultHeader header = planner_.result_header(item, running.plan, device_.name());
  write_parts(running, partial, create_result(partial, header));
  Findings& findings = running.outcome.record.findings;
  findings.seconds += stopwatch.seconds();
  running.outcome.warnings = seal_result(planner_, item, running.plan, partial, findings, device_.name());
  findings.summaries.clear();
}

double RunningTask::write() {
  const OutputPaths& paths = planner_.paths();
  if (running_.front().assignment.kind == Assignment::Kind::slab) {
    const double seconds = for_each_sound([&](Running& running) {
      if (running.pass().stores)
        write_parts(running, paths.partial(running.assignment.item), running.assignment.offsets);
    });
    charge(seconds);
    return seconds;
  }
  // Each step is taken for all items before the next, so that they share the waits for the disk.
  std::set<fs::path> folders;
  const auto sealed = [&](const Running& running) {
    return sealed_path(planner_, running.assignment.item, paths.temporary(running.assignment.item.name));
  };
  double seconds = for_each_sound([&](Running& running) { write_whole_item(running); });
  seconds += for_each_sound([&](Running& running) { File(sealed(running), File::Mode::write).sync(); });
  seconds += for_each_sound([&](Running& running) { name_result(planner_, running.assignment.item, sealed(running)); });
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
      running.outcome.warnings = publish_item(planner_, chore.item, running.plan, chore.findings, device_.name());
      running.outcome.record.findings.seconds = chore.findings.seconds;
    }
  });
}

}  // namespace tomobatch
