#include "app/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/devices.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kShapesShown = 10;
constexpr std::size_t kShapesCompared = 2000;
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

std::string DryRun::describe_shape(const std::vector<const Entry*>& entries) const {
  const Shape& shape = batch_.shape_of(*entries[0]);
  std::size_t width = 10;
  for (const StageSpec& spec : job_.stages) width = std::max(width, spec.type->name.size());
  std::vector<std::string> lines;
  const auto add = [&](const std::string& label, const std::string& text) {
    lines.push_back(fmt::format("  {:<{}} {}", label, width, text));
  };
  const ItemPlan plan = planner_.plan(entries[0]->item);
  add("input", fmt::format("{}, {}", describe(plan.start.as_made()), name_of(plan.input.array.type)));
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    add(job_.stages[stage].type->name, describe(plan.stages[stage]->output()));
  }
  std::size_t memory = 0;
  if (shape.whole_groups > 0) {
    const Index groups = std::min(shape.whole_groups, shape.groups * std::ssize(entries));
    add("pass 1", describe(plan, plan.all_passes(), job_));
    add("slabs", fmt::format("each holds up to {}", count_of(groups * plan.group_volumes, "whole volume")));
    memory = footprint_of(plan, machine_.model, plan.all_passes(), shape.passes.back().slices, groups).overlapped();
  }
  for (std::size_t pass = 0; pass < plan.passes.size() && shape.whole_groups == 0; ++pass) {
    const PassShape& own = shape.passes[pass];
    const std::string slabs =
        own.is_indivisible
            ? "a volume at a time"
            : fmt::format("{} of up to {}", count_of(shape.groups * ceil_div(own.slices, own.slab_slices), "slab"),
                          count_of(own.slab_slices, "slice"));
    add(fmt::format("pass {}", pass + 1), fmt::format("{}; {}{}", describe(plan, plan.passes[pass], job_), slabs,
                                                      own.foresee ? ", unless an earlier pass has settled them" : ""));
    if (own.split) {
      add("split", fmt::format("{}: {}", job_.stages[*plan.passes[pass].overlapping].type->name,
                               describe(*own.split, own, machine_)));
    }
    memory = std::max(
        memory, own.split ? own.split->memory.device
                          : footprint_of(plan, machine_.model, plan.passes[pass], own.slab_slices, 1).overlapped());
  }
  add("memory", fmt::format("{} a rank at most", format_bytes_closely(std::min(memory, machine_.budget.bytes))));
  add("output",
      fmt::format("{} an item{}", format_bytes(shape.result_bytes), job_.compresses() ? " before compression" : ""));
  if (!plan.exports.empty())
    add("exports", fmt::format("{} an item, before any compression", format_bytes(shape.export_bytes)));
  return join(lines, "\n");
}

/// Items with settings or files of their own have a shape each, and most of those read alike.
void DryRun::print_shapes() const {
  std::vector<std::vector<const Entry*>> by_shape(std::min(batch_.shapes.size(), kShapesCompared));
  for (const Entry& entry : batch_.entries) {
    if (entry.state == Entry::State::pending && entry.shape < by_shape.size()) by_shape[entry.shape].push_back(&entry);
  }
  std::vector<std::pair<std::string, std::vector<const Entry*>>> blocks;
  for (const std::vector<const Entry*>& entries : by_shape) {
    if (entries.empty()) continue;
    const std::string text = describe_shape(entries);
    const auto known = std::ranges::find(blocks, text, [](const auto& block) { return block.first; });
    if (known != blocks.end()) {
      std::ranges::copy(entries, std::back_inserter(known->second));
    } else if (blocks.size() < kShapesShown) {
      blocks.emplace_back(text, entries);
    }
  }
  Index left = batch_.count(Entry::State::pending);
  for (const auto& [text, entries] : blocks) {
    std::vector<std::string> names;
    for (std::size_t place = 0; place < std::min(entries.size(), kNamesShown + 1); ++place)
      names.push_back(place < kNamesShown ? entries[place]->item.name : "...");
    log::note(fmt::format("\n{}: {}\n{}", count_of(std::ssize(entries), "item"), join(names, ", "), text));
    left -= std::ssize(entries);
  }
  if (left > 0) log::note(fmt::format("\nand {} more", count_of(left, "item")));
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
  print_shapes();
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
