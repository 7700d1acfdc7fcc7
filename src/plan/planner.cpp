#include "plan/planner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "plan/item_geometry.hpp"
#include "plan/recipe.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// Stands in for a crop or a turn that the reader has done.
class Unchanged final : public Stage {
 public:
  explicit Unchanged(Layout layout) : Stage(std::move(layout)) {
    traits_.may_repeat = traits_.keeps_lines_apart = true;
  }
  void run(RunContext& /*context*/, std::span<Piece* const> /*pieces*/) const override {}
};

/// The last of each kind of stage has the plain names in the result.
std::string suffix_of(const std::vector<StageSpec>& specs, std::size_t index) {
  const auto is_alike = [&](const StageSpec& other) {
    const StageType& own = *specs[index].type;
    return other.type == &own || (own.gives == Domain::volume && other.type->gives == Domain::volume);
  };
  const auto place = specs.begin() + static_cast<Index>(index);
  return std::any_of(place + 1, specs.end(), is_alike)
             ? fmt::format("_{}", 1 + std::count_if(specs.begin(), place, is_alike))
             : "";
}

void plan_stages(ItemPlan& plan, InputUse& use) {
  const Job& job = plan.variant->job;
  const std::vector<StageSpec>& specs = job.stages;
  for (std::size_t index = 0; index < specs.size(); ++index) {
    const StageType& type = *specs[index].type;
    if (plan.start.pixel != Pixel::scalar && !type.takes_channels) {
      throw MismatchError(fmt::format("{}: {} takes one value a voxel, but {} is {}",
                                      specs[index].settings.values().where, type.name, plan.input.path.string(),
                                      name_of(plan.start.pixel)));
    }
    if (type.gives == Domain::volume && plan.geometry.follows_center_row(plan.result()))
      use.notes.emplace_back("onto a grid that follows center_row");
    std::unique_ptr<Stage> stage =
        type.plan({specs[index].settings, plan.result(), plan.geometry, plan.input, plan.variant->side_files.headers(),
                   plan.images(), suffix_of(specs, index), plan.warnings, use, job.names_one_item(),
                   index > 0 && specs[index - 1].type == &roll_type(false)});
    if (const StageTraits& traits = stage->traits(); index == 0 && (traits.box || traits.turn)) {
      plan.input.array = traits.box ? plan.input.array.box(*traits.box) : turned(plan.input.array, *traits.turn);
      plan.start = stage->output();
      stage = std::make_unique<Unchanged>(plan.start);
    }
    plan.group_volumes = std::max(plan.group_volumes, stage->traits().volumes_together);
    plan.stages.push_back(std::move(stage));
    plan.is_final.push_back(std::all_of(specs.begin() + static_cast<Index>(index) + 1, specs.end(),
                                        [](const StageSpec& later) { return later.type->keeps_data; }));
  }
  const std::map<std::string, Layout> images = plan.images();
  for (const Table& table : plan.tables()) {
    if (const std::string group = table.name.substr(0, table.name.find('/')); images.contains(group))
      throw MismatchError(
          fmt::format("{}: save: a stage stores its figures as '{}'. Choose another name", job.file.string(), group));
  }
  // A group has one tally, so its volumes cannot each have their own histogram.
  for (std::size_t index = 0; index < specs.size() && plan.group_volumes > 1; ++index) {
    const Stage& stage = *plan.stages[index];
    if (stage.traits().volumes_together > 1 || specs[index].type->keeps_attenuation) continue;
    throw MismatchError(fmt::format(
        "{}: this {} takes each volume alone, and classic equalization takes three as one colour. Run them as two jobs",
        specs[index].settings.values().where, specs[index].type->name));
  }
}

}  // namespace

Planner::Planner(const Job& job)
    : job_(job),
      paths_(job.directory),
      side_files_(job, paths_.side_copies()),
      variants_(job, side_files_),
      inputs_(job) {}

ItemPlan Planner::plan(const Item& item) const {
  const std::shared_ptr<const Variant> variant = variants_.of(item);
  if (!variant->problem.empty()) throw ItemError(variant->problem);
  const Job& job = variant->job;
  const std::shared_ptr<const OpenedInput> opened = open(item);
  ItemPlan plan{.variant = variant, .input = opened->header};
  plan.input_files = opened->files;
  plan.warnings = plan.input.warnings;
  for (const auto& [key, side] : variant->side_files.headers())
    std::ranges::copy(side.warnings, std::back_inserter(plan.warnings));
  if (const std::optional<std::size_t> cap = job.memory_cap("host_memory"))
    plan.input.array.block_bytes = std::min(kUsualBlockBytes, *cap / 4);
  InputUse use{.notes = plan.input.reading};
  const bool keeps_own_axes = job.domain == Domain::projections && !job.input.has("axes");
  plan.input.array.axes = keeps_own_axes ? plan.input.axes.value_or(job.axes) : job.axes;
  settle_pitch(job, plan.input, use, plan.warnings);
  plan.start = plan.input.layout(job.domain, plan.input.array.axes);
  if (plan.start.extent.cells() > kMostCells) {
    throw ItemError(fmt::format("{}: one slice has {} values, above the limit of {}", item.path,
                                plan.start.extent.cells(), kMostCells));
  }
  plan.geometry = geometry_for(job, plan.input, use, plan.warnings);
  plan_stages(plan, use);
  plan.keeps_data = job.keeps_data();
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    if (!plan.stages[stage]->traits().exports) continue;
    Templates templates = item.templates();
    templates.item = item.name;
    plan.exports.try_emplace(stage, job.stages[stage].settings, plan.stages[stage]->traits(), templates, job.directory,
                             item.input_name);
  }
  if (const std::optional<TableFile>& table = job.study->table; table && !item.row)
    plan.warnings.push_back(fmt::format("{} has no row for the item {}, which gets the job's own settings",
                                        table->path.string(), item.input_name));
  plan.passes = derive_passes(plan.stages);

  plan.reading = reading_line("input", use.notes);
  plan.fingerprint = opened->fingerprint + linked_line("input", opened->linked.at("")) + plan.reading;
  for (const std::string& name : use.companions)
    plan.fingerprint += linked_line("input's " + name, opened->linked.at(name));
  return plan;
}

ResultHeader Planner::result_header(const Item& item, const ItemPlan& plan, const std::string& device) const {
  ResultHeader header{.images = plan.images(),
                      .unstored = plan.keeps_data ? std::nullopt : std::optional(plan.result()),
                      .tables = plan.tables(),
                      .source = item.path,
                      .device = device,
                      .job = resolved_job(plan.variant->job, item, plan),
                      .recipe = plan.recipe};
  for (const auto& stage : plan.stages) {
    std::ranges::copy(stage->attributes({}), std::back_inserter(header.attributes));
    const std::optional<Preview>& preview = stage->traits().preview;
    // Of numbered pictures, the middle one stands for all.
    for (std::size_t component = 0; preview && component < std::min<std::size_t>(4, preview->components.size());
         ++component)
      header.pictures.push_back(
          fs::path(paths_.picture_prefix(item) + preview->file_for(component, stage->output().shape()[2] / 2))
              .filename());
  }
  return header;
}

PictureFiles Planner::picture_files(const Item& item) const {
  return {item.name, paths_.picture_prefix(item), paths_.result(item), paths_.temporary(item.name + "//picture")};
}

std::vector<std::string> Planner::foreign_files(const Item& item) const {
  if (!job_.has_stage("preview") && !job_.has_stage("export")) return {};
  const ItemPlan planned = plan(item);
  const PictureFiles pictures = picture_files(item);
  std::vector<std::string> foreign;
  for (const std::string& name : picture_names(planned)) {
    if (pictures.is_taken(name)) foreign.push_back(pictures.path_of(name));
  }
  for (const auto& [stage, files] : planned.exports) {
    for (Index file = 0; file < files.files(); ++file) {
      if (files.is_taken(file)) foreign.push_back(files.path_of(file));
    }
  }
  return foreign;
}

std::vector<std::string> picture_names(const ItemPlan& plan) {
  std::vector<std::string> names;
  for (const auto& stage : plan.stages) {
    if (const std::optional<Preview>& preview = stage->traits().preview)
      std::ranges::copy(preview->names(stage->output().shape()[2]), std::back_inserter(names));
  }
  return names;
}

}  // namespace tomobatch
