#include "pipeline/item_plan.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "pipeline/recipe.hpp"

namespace tomobatch {
namespace {

/// Stages that cost less than a trip to the disk run again in each pass. A solver runs once, and its output is stored.
std::vector<Pass> derive_passes(const std::vector<std::unique_ptr<Stage>>& stages) {
  std::vector<Pass> passes;
  int first = 0;
  bool costly = false;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    for (int round = 0; round < stages[stage]->rounds(); ++round) {
      passes.push_back({first, stage, costly});
      if (std::exchange(costly, false)) first = stage;
    }
    costly = costly || stages[stage]->scan() != nullptr;
  }
  passes.push_back({first, static_cast<int>(stages.size()), true});
  return passes;
}

}  // namespace

const Stage* ItemPlan::solver() const {
  const auto found = std::ranges::find_if(stages, [](const auto& stage) { return stage->scan() != nullptr; });
  return found != stages.end() ? found->get() : nullptr;
}

std::vector<int> ItemPlan::scratch_stages() const {
  std::vector<int> stored;
  for (const Pass& pass : passes) {
    if (pass.stores && pass.end_stage < stage_count()) stored.push_back(pass.end_stage);
  }
  return stored;
}

StoredArray ItemPlan::scratch_array(const fs::path& path, int stage) const {
  const Extent extent = layout_before(stage).extent;
  return {.path = path, .sizes = {extent.columns, extent.lines, extent.slices}, .volumes = start.volumes()};
}

StoredArray ItemPlan::result_array(const fs::path& path, std::uint64_t offset) const {
  const std::vector<Index> shape = result().shape();
  return {.path = path,
          .offset = offset,
          .sizes = {shape[0], shape[1], shape[2]},
          .volumes = start.volumes(),
          .axes = result().domain == Domain::projections ? kProjectionAxes : AxisOrder{}};
}

std::uint64_t ItemPlan::residual_bytes() const {
  return Extent{solver() != nullptr ? solver()->residual_columns() : 0, start.extent.slices, start.volumes()}.bytes();
}

std::uint64_t ItemPlan::result_bytes() const {
  constexpr std::uint64_t kStructure = 20 << 10;
  return kStructure + result().extent.bytes() * start.volumes() + residual_bytes();
}

Planner::Planner(const Job& job) : job_(job), paths_(job.directory) {
  Mistakes mistakes;
  for (const Step& step : job.steps) {
    for (const Parameter& parameter : step.type->parameters) {
      const bool names_file = parameter.type == Type::file || parameter.type == Type::number_or_file;
      const std::optional<fs::path> path = names_file ? step.settings.file(parameter.key) : std::nullopt;
      try {
        if (path) side_files_.emplace(*path, open_nifti(*path));
      } catch (const ItemError& error) {
        mistakes.add(step.settings.value(parameter.key).where, step.type->name + "." + parameter.key, error.what());
      }
    }
  }
  mistakes.raise();
  recipe_ = recipe_of(job, side_files_);
  for (auto& [path, file] : side_files_) {
    if (!file.array.compressed) {
      in_place_.emplace_back(file, file.fingerprint());
      continue;
    }
    const fs::path copy = paths_.side_copies() / (hash_of(path.string() + file.fingerprint()) + ".raw");
    originals_.emplace(copy, std::exchange(file.array, file.array.inflated_at(copy)));
  }
}

std::string Planner::recipe(const std::string& input_fingerprint) const {
  return with_input(recipe_, input_fingerprint);
}

ItemPlan Planner::plan(const Item& item) const {
  ItemPlan plan{.input = open_nifti(item.path)};
  plan.fingerprint = plan.input.fingerprint();
  plan.input.array.axes = job_.axes;
  plan.start = plan.input.layout(job_.domain, job_.axes);
  if (plan.start.extent.cells() > kMostCells) {
    throw ItemError(fmt::format("{}: one slice has {} values, above the limit of {}", item.path,
                                plan.start.extent.cells(), kMostCells));
  }
  for (const Step& step : job_.steps)
    plan.stages.push_back(step.type->plan({step.settings, plan.result(), job_.scan, side_files_, plan.warnings}));
  plan.passes = derive_passes(plan.stages);
  return plan;
}

ResultHeader Planner::result_header(const Item& item, const ItemPlan& plan, const std::string& device) const {
  const Stage* solver = plan.solver();
  const Scan* scan = solver != nullptr ? solver->scan() : nullptr;
  return {.layout = plan.result(),
          .residual_columns = solver != nullptr ? solver->residual_columns() : 0,
          .source = item.path,
          .device = device,
          .job = resolved_job(job_, item.path, plan.start, scan),
          .recipe = recipe(plan.fingerprint),
          .center = scan != nullptr ? std::optional(scan->center) : std::nullopt};
}

void Planner::inflate_side_files() const {
  for (const auto& [copy, original] : originals_) {
    make_folders(paths_.side_copies());
    if (!has_size(copy, original.end_offset())) inflate_file(original.path, original.end_offset(), copy);
  }
}

void Planner::require_same_side_files() const {
  for (const auto& [file, fingerprint] : in_place_) {
    if (file.fingerprint() != fingerprint)
      throw ResourceError(file.array.path.string() + ": it changed during the run. Run again when it is complete");
  }
}

std::uint64_t Planner::missing_side_copy_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [copy, original] : originals_) bytes += fs::exists(copy) ? 0 : original.end_offset();
  return bytes;
}

}  // namespace tomobatch
