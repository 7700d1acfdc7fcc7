#include "app/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/devices.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kShapesShown = 10;
constexpr std::size_t kNamesShown = 5;

Machine machine_for(const Job& job, int ranks) {
  const std::string& wanted = job.resources.text("device");
  const std::vector<RankFacts> here{inspect_rank(0, wanted)};
  const DeviceKind kind = wanted == "gpu" ? DeviceKind::gpu : choose_device(wanted, here);
  const Seat seat = assign_seats(here, kind == DeviceKind::gpu)[0];
  const int threads = job.resources.has("threads") ? job.resources.integer("threads") : seat.threads;
  return {model_of(kind, threads), budget_of(job, kind, seat), ranks};
}

std::string describe(const Layout& layout) {
  return fmt::format("{} {}", fmt::join(layout.shape(), " x "),
                     layout.domain == Domain::volume ? "(x, y, z)" : "(column, row, angle)");
}

std::string describe(const ItemPlan& plan, const Pass& pass, const Job& job) {
  const auto name = [&](int stage) { return job.stages[stage].type->name; };
  std::vector<std::string> parts{pass.first_stage == 0 ? "read" : "read scratch"};
  if (plan.reads_turned(pass)) parts.push_back(name(pass.first_stage - 1));
  for (int stage = pass.first_stage; stage < pass.end_stage; ++stage) parts.push_back(name(stage));
  if (pass.gathers) parts.push_back("statistics for " + name(pass.end_stage));
  if (pass.stores) parts.emplace_back(pass.end_stage == std::ssize(job.stages) ? "write" : "write scratch");
  return join(parts, ", ");
}

/// Where a split stage keeps its data, and on how many ranks.
std::string describe(const Split& split, const PassShape& pass, const Machine& machine) {
  if (split.home == Split::Home::input) return "its input is read in parts, as each slab needs them";
  const bool on_gpu = machine.model.kind == DeviceKind::gpu;
  std::string text = split.ranks > 1 ? fmt::format("cut over {} ranks", split.ranks) : "on one rank";
  if (pass.fits_unsplit) text += " for speed, although it fits one";
  text += fmt::format(", in slabs of {}; ", count_of(split.slab_slices, "slice"));
  if (split.home == Split::Home::files) {
    text += fmt::format("memory is too small, so files hold {} of its arrays", format_bytes(split.file_bytes));
  } else if (split.home == Split::Home::host) {
    text += fmt::format("{} a rank streams from host memory", format_bytes(split.memory.host));
  } else {
    text += on_gpu ? "its arrays stay in GPU memory" : "its arrays stay in memory";
  }
  if (split.ranks > 1)
    text += fmt::format("; a rank exchanges up to {} an iteration", format_bytes(split.shared_bytes));
  return text;
}

}  // namespace

DryRun::DryRun(const JobOptions& options, int ranks)
    : job_(load_job(options.source)),
      planner_(job_),
      machine_(machine_for(job_, ranks)),
      batch_(plan_batch(planner_, machine_)) {
  find_earlier_work(batch_, planner_, options.overwrite);
  fail_what_cannot_fit(batch_, machine_);
  share_out(batch_, machine_);
}

void DryRun::print_shape(std::size_t place) const {
  std::vector<const Entry*> entries;
  std::vector<std::string> names;
  for (const Entry& entry : batch_.entries) {
    if (entry.state != Entry::State::pending || entry.shape != place) continue;
    entries.push_back(&entry);
    if (entries.size() <= kNamesShown + 1) names.push_back(entries.size() <= kNamesShown ? entry.item.name : "...");
  }
  if (entries.empty()) return;
  const Shape& shape = batch_.shapes[place];
  const ItemPlan plan = planner_.plan(entries[0]->item);
  log::note(fmt::format("\n{}: {}", count_of(std::ssize(entries), "item"), join(names, ", ")));
  log::note(fmt::format("  {:<10} {}, {}", "input", describe(plan.start.as_made()), name_of(plan.input.array.type)));
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    log::note(fmt::format("  {:<10} {}", job_.stages[stage].type->name, describe(plan.stages[stage]->output())));
  }
  std::size_t memory = 0;
  if (shape.whole_groups > 0) {
    const Index groups = std::min(shape.whole_groups, shape.groups * std::ssize(entries));
    log::note(fmt::format("  pass {:<5} {}", 1, describe(plan, plan.all_passes(), job_)));
    log::note(
        fmt::format("  {:<10} each holds up to {}", "slabs", count_of(groups * plan.group_volumes, "whole volume")));
    memory = footprint_of(plan, machine_.model, plan.all_passes(), shape.passes.back().slices, groups).overlapped();
  }
  for (std::size_t pass = 0; pass < plan.passes.size() && shape.whole_groups == 0; ++pass) {
    const PassShape& own = shape.passes[pass];
    const std::string slabs =
        own.is_indivisible
            ? "a volume at a time"
            : fmt::format("{} of up to {}", count_of(shape.groups * ceil_div(own.slices, own.slab_slices), "slab"),
                          count_of(own.slab_slices, "slice"));
    log::note(fmt::format("  pass {:<5} {}; {}", pass + 1, describe(plan, plan.passes[pass], job_), slabs));
    if (own.split) {
      log::note(fmt::format("  {:<10} {}: {}", "split", job_.stages[*plan.passes[pass].overlapping].type->name,
                            describe(*own.split, own, machine_)));
    }
    memory = std::max(
        memory, own.split ? own.split->memory.device
                          : footprint_of(plan, machine_.model, plan.passes[pass], own.slab_slices, 1).overlapped());
  }
  log::note(fmt::format("  {:<10} {} a rank at most", "memory",
                        format_bytes_closely(std::min(memory, machine_.budget.bytes))));
  log::note(fmt::format("  {:<10} {} an item{}", "output", format_bytes(shape.result_bytes),
                        job_.compresses() ? " before compression" : ""));
  if (!plan.exports.empty())
    log::note(fmt::format("  {:<10} {} an item, before any compression", "exports", format_bytes(shape.export_bytes)));
}

/// What the templates and the table resolve to.
void DryRun::print_named_files() const {
  std::set<std::string> inputs;
  for (const Entry& entry : batch_.entries) {
    if (!inputs.insert(entry.item.input_name).second) continue;
    if (inputs.size() > kNamesShown) return;
    std::vector<std::string> lines;
    try {
      const std::shared_ptr<const Variant> variant = planner_.variant(entry.item);
      for (const auto& [field, path] : variant->job.own_files) lines.push_back(fmt::format("{}: {}", field, path));
      const ItemPlan plan = planner_.plan(entry.item);
      for (const auto& [stage, files] : plan.exports)
        lines.push_back(fmt::format("export.file: {}{}", files.pattern().string(),
                                    files.files() > 1 ? ", " + count_of(files.files(), "slice") : ""));
    } catch (const ItemError&) {
      lines.emplace_back("it will fail");
    }
    if (lines.size() > (entry.state == Entry::State::failed ? 1 : 0))
      log::note(fmt::format("\nthe files of {}:\n  {}", entry.item.name, join(lines, "\n  ")));
  }
}

void DryRun::print_plan() const {
  const bool on_gpu = machine_.model.kind == DeviceKind::gpu;
  log::note(fmt::format("{}: {}, of which {} finished, {} begun and {} unusable", job_.file.string(),
                        count_of(std::ssize(batch_.entries), "item"), batch_.count(Entry::State::done),
                        batch_.count_begun(), batch_.count(Entry::State::failed)));
  log::note(fmt::format("planned for {} on the {}, with {} each ({})", count_of(machine_.ranks, "rank"),
                        on_gpu ? "GPU" : "CPU", format_bytes(machine_.budget.bytes), machine_.budget.origin));
  for (std::size_t place = 0; place < std::min(batch_.shapes.size(), kShapesShown); ++place) print_shape(place);
  if (batch_.shapes.size() > kShapesShown)
    log::note(fmt::format("\nand items of {} more shapes", batch_.shapes.size() - kShapesShown));
  print_named_files();

  Index tasks = 0;
  double waiting = 0;
  for (const Entry& entry : batch_.entries) {
    if (entry.state != Entry::State::pending) continue;
    const Shape& shape = batch_.shape_of(entry);
    const PassShape& longest = *std::ranges::max_element(
        shape.passes, {}, [](const PassShape& pass) { return pass.work * static_cast<double>(pass.slices); });
    const Index team = longest.split ? longest.split->ranks : 1;
    tasks += shape.groups * (shape.whole_groups > 0 ? 1 : team * ceil_div(longest.slices, longest.slab_slices));
    if (longest.split) waiting += static_cast<double>(shape.groups * team) * longest.split->extra_seconds;
  }
  const DiskNeed disk = disk_need(batch_, planner_, machine_.ranks);
  log::note(fmt::format("\ndisk: {} of output and {} while it works; {} is free at {}", format_bytes(disk.results),
                        format_bytes(disk.temporary), format_bytes(disk.available), job_.directory.string()));
  const auto busy_ranks = static_cast<double>(std::clamp<Index>(tasks, 1, machine_.ranks));
  log::note(fmt::format("estimated time: {}, at a nominal {:.0f} GUPS and {:.1f} GB/s a rank",
                        format_duration((batch_.pending_work() + waiting) / busy_ranks),
                        machine_.model.updates_per_second / 1e9, machine_.model.bytes_per_second / 1e9));
}

void DryRun::print_problems() const {
  for (const std::string& warning : batch_.warnings) log::warning(warning);
  std::set<std::pair<std::string, std::string>> shown;  // all combinations of an input may fail alike
  for (const Entry& entry : batch_.entries) {
    if (entry.state == Entry::State::failed && shown.emplace(entry.item.input_name, entry.error).second)
      log::error(fmt::format("{} will fail: {}", entry.item.name, entry.error));
  }
  disk_need(batch_, planner_, machine_.ranks).require(job_.directory);
}

ExitStatus check_command(const JobOptions& options, int ranks) {
  const DryRun dry_run(options, ranks);
  dry_run.print_plan();
  dry_run.print_problems();
  return dry_run.batch().count(Entry::State::failed) > 0 ? ExitStatus::failed : ExitStatus::done;
}

}  // namespace tomobatch
