#include "plan/recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <regex>

#include "core/text.hpp"
#include "io/fingerprint.hpp"
#include "io/yaml.hpp"

namespace tomobatch {
namespace {

constexpr std::string_view kLinked = " (linked files)";

constexpr std::string_view kViewCount = "geometry.angles.count";

/// Earlier releases left these out, so it is no change that a stored recipe lacks one.
bool is_later_key(std::string_view key) { return key.ends_with(kLinked) || key == kViewCount; }

/// The lines whose key is picked, and all the others.
std::pair<std::string, std::string> split_off(const std::string& lines, bool (*is_picked)(std::string_view key)) {
  std::array<std::vector<std::string>, 2> parts;
  for (const std::string& line : split(lines, "\n"))
    parts[is_picked(line.substr(0, line.find(':'))) ? 0 : 1].push_back(line);
  return {join(parts[0], "\n"), join(parts[1], "\n")};
}

void add_lines(std::string& recipe, const Settings& settings, const std::string& prefix, const SideFiles& files) {
  for (const Parameter& parameter : settings.table()) {
    if (!settings.has(parameter.key) || parameter.type == Type::custom || parameter.key == "vectors") continue;
    if (parameter.names_file() && settings.file(parameter.key)) {
      recipe += files.recipe_lines(side_key(settings, parameter.key), prefix + "." + parameter.key);
      continue;
    }
    const std::string text =
        parameter.most_entries > 1 ? join(settings.texts(parameter.key), ", ") : settings.text(parameter.key);
    if (text != parameter.fallback) recipe += fmt::format("{}.{}: {}\n", prefix, parameter.key, text);
  }
}

std::string describe(const AngleSpec& angles) {
  if (angles.listed.empty())
    return fmt::format("{} to {}{}", angles.start, angles.stop, angles.include_stop ? " inclusive" : "");
  return fmt::format("a list of {} with the hash {}", angles.listed.size(),
                     hash_of(std::as_bytes(std::span(angles.listed))));
}

std::vector<std::string> axis_names(AxisOrder axes) {
  std::vector<std::string> names(3);
  names[axes.column] = "column";
  names[axes.line] = "angle";
  names[axes.slice] = "row";
  return names;
}

std::map<std::string, std::string> lines_of(const std::string& recipe) {
  std::map<std::string, std::string> lines;
  for (const std::string& line : split(recipe, "\n")) {
    const std::size_t colon = line.find(':');
    lines[line.substr(0, colon)] = trim(line.substr(colon + 1));
  }
  return lines;
}

/// Those that the stored recipe can be held to.
std::map<std::string, std::string> lines_to_compare(const std::string& stored, const std::string& wanted) {
  std::map<std::string, std::string> lines = lines_of(wanted);
  const std::map<std::string, std::string> known = lines_of(stored);
  std::erase_if(lines, [&](const auto& line) { return is_later_key(line.first) && !known.contains(line.first); });
  return lines;
}

std::string without_times(const std::string& line) {
  return std::regex_replace(line, std::regex("modified [^,]*,"), "");
}

template <class T>
Value scalar_of(const T& value) {
  return Value::scalar(fmt::to_string(value));
}

template <class Values>
Value list_of(const Values& values) {
  Value list = Value::list({});
  for (const auto& value : values) list.children.push_back(scalar_of(value));
  return list;
}

Value resolved_angles(const AngleSpec& angles, Index count) {
  if (!angles.listed.empty()) return list_of(angles.listed);
  Value map = Value::map();
  map.set("start", scalar_of(angles.start));
  map.set("stop", scalar_of(angles.stop));
  map.set("include_stop", scalar_of(angles.include_stop));
  map.set("count", scalar_of(count));
  return map;
}

/// As the last stage that projects has it.
Value resolved_geometry(const Job& job, const ItemPlan& plan) {
  int stage = plan.stage_count() - 1;
  while (plan.stages[stage]->traits().scan == nullptr) --stage;
  const bool solves = job.stages[stage].type->gives == Domain::volume;
  const Scan& scan = *plan.stages[stage]->traits().scan;
  const Layout& made = plan.layout_before(solves ? stage : stage + 1).as_made();
  const ScanSpec& spec = plan.geometry;
  const bool is_cone = scan.beam == Beam::cone;

  Value geometry = job.geometry.values();
  if (spec.poses.empty()) {
    geometry.set("angles", resolved_angles(spec.angles.value(), made.extent.lines));
    if (!spec.finds_center && spec.trial_centers.empty())
      geometry.set("center", scalar_of(spec.center.value_or(0.5 * static_cast<double>(made.extent.columns - 1))));
    if (is_cone)
      geometry.set("center_row",
                   scalar_of(spec.center_row.value_or(0.5 * static_cast<double>(made.extent.slices - 1))));
    geometry.set("pixel_size", list_of(spec.pitches(made)));
  }
  if (made.projected) geometry.set("detector_size", list_of(std::array{made.extent.columns, made.extent.slices}));
  if (!solves || (made.projected && !spec.sets_grid())) return geometry;
  // A grid that follows cropped rows does so only while its height is left open.
  geometry.set("volume_size", is_cone && scan.grid_height == 0 ? list_of(std::array{scan.nx, scan.ny, scan.nz})
                                                               : list_of(std::array{scan.nx, scan.ny}));
  const std::vector<double> sizes{scan.voxel_size, scan.voxel_size * scan.aspect, scan.voxel_height};
  geometry.set("voxel_size", is_cone            ? list_of(sizes)
                             : scan.aspect != 1 ? list_of(std::span(sizes).first(2))
                                                : scalar_of(scan.voxel_size));
  return geometry;
}

}  // namespace

std::string recipe_of(const Job& job, const SideFiles& side_files) {
  std::string recipe;
  if (job.domain == Domain::projections) recipe += "input.axes: " + join(axis_names(job.axes), ", ") + "\n";
  std::vector<std::string> names;
  for (const StageSpec& spec : job.stages) {
    if (spec.type->is_implied) continue;
    const auto earlier = std::ranges::count(names, spec.type->name);
    names.push_back(spec.type->name);
    add_lines(recipe, spec.settings, earlier == 0 ? names.back() : fmt::format("{}#{}", names.back(), earlier + 1),
              side_files);
    if (!spec.type->gives) continue;
    add_lines(recipe, job.geometry, "geometry", side_files);
    if (!job.scan.poses.empty()) {
      recipe += fmt::format("geometry.vectors: {} with the hash {}, of pixels of {}\n", job.scan.poses.size(),
                            hash_of(std::as_bytes(std::span(job.scan.poses))), fmt::join(job.scan.pixel_size, " x "));
    } else if (job.scan.angles) {
      recipe += "geometry.angles: " + describe(*job.scan.angles) + "\n";
      // Only where no data says how many there are.
      if (spec.type->gives == Domain::projections && job.scan.angles->listed.empty())
        recipe += fmt::format("{}: {}\n", kViewCount, job.scan.angles->count.value());
    } else if (job.geometry.has("angles")) {
      recipe += "geometry.angles: the input's own, in radians\n";
    }
  }
  if (job.compresses()) recipe += "output.compression: gzip\n";
  if (!job.keeps_data()) recipe += "output.data: false\n";
  return recipe + "pipeline: [" + join(names, ", ") + "]\n";
}

std::string whole_recipe(const std::string& job_recipe, const std::string& input_fingerprint,
                         const std::string& batch_fingerprint) {
  return "input: a file of " + input_fingerprint + "\n" + job_recipe +
         (batch_fingerprint.empty() ? "" : "the batch: " + batch_fingerprint + "\n");
}

std::string linked_line(const std::string& key, const std::string& fingerprint) {
  return fingerprint.empty() ? "" : fmt::format("\n{}{}: {}", key, kLinked, fingerprint);
}

std::string reading_line(const std::string& key, const std::vector<std::string>& notes) {
  return notes.empty() ? "" : fmt::format("\n{} (as read): {}", key, join(split(join(notes, ", "), "\n"), " "));
}

std::pair<std::string, std::string> split_off_linked(const std::string& lines) {
  return split_off(lines, [](std::string_view key) { return key.ends_with(kLinked); });
}

bool is_current(const std::string& stored, const std::string& wanted) {
  if (stored == wanted) return true;
  // A line may stand twice, as the geometry does for two solvers.
  return split_off(stored, is_later_key).second == split_off(wanted, is_later_key).second &&
         describe_changes(stored, wanted).empty();
}

bool have_same_input(const std::string& stored, const std::string& wanted) {
  std::map<std::string, std::string> before = lines_of(stored);
  return std::ranges::all_of(lines_to_compare(stored, wanted), [&](const auto& line) {
    const bool is_of_input =
        line.first == "input" || (line.first.starts_with("input") && line.first.ends_with(kLinked));
    return !is_of_input || before[line.first] == line.second;
  });
}

std::string describe_changes(const std::string& stored, const std::string& wanted) {
  std::map<std::string, std::string> before = lines_of(stored);
  std::map<std::string, std::string> now = lines_to_compare(stored, wanted);
  for (const auto& [key, value] : now) before.try_emplace(key, "at its default");
  std::vector<std::string> changes;
  for (const auto& [key, old] : before) {
    const std::string& value = now.try_emplace(key, "at its default").first->second;
    if (value == old) continue;
    changes.push_back(without_times(value) == without_times(old)
                          ? key + " has a new modification time, though its size and both its ends are the same"
                          : fmt::format("{} was {} and is now {}", key, old, value));
  }
  return join(changes, "; ");
}

std::string resolved_job(const Job& job, const Item& item, const ItemPlan& plan) {
  Value root = Value::map();
  root["input"].set(item.is_series ? "series" : "files", Value::scalar(item.path));
  if (job.domain == Domain::projections) root["input"].set("axes", list_of(axis_names(plan.start.axes)));
  if (job.uses_geometry()) root.set("geometry", resolved_geometry(job, plan));
  if (!job.uses_geometry() && job.has_stage("paganin")) root.set("geometry", job.geometry.values());
  root.set("pipeline", Value::list({}));
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    if (job.stages[stage].type->is_implied) continue;
    Value settings = job.stages[stage].settings.values();
    for (Value& setting : settings.children) {
      if (setting.children.size() == 1) setting = {Value::Kind::scalar, setting.children[0].text, {}, setting.key};
    }
    for (const auto& [key, value] : plan.stages[stage]->traits().resolved) settings.set(key, value);
    root["pipeline"].children.emplace_back().set(job.stages[stage].type->name, settings);
  }
  root.set("output", job.output.values());
  root["output"].set("directory", Value::scalar(job.directory));
  root.set("resources", job.resources.values());
  return to_yaml(root);
}

}  // namespace tomobatch
