#include "pipeline/recipe.hpp"

#include <fmt/format.h>

#include <regex>

#include "core/text.hpp"
#include "io/yaml.hpp"

namespace tomobatch {
namespace {

void add_lines(std::string& recipe, const Settings& settings, const std::string& prefix,
               const std::map<fs::path, NiftiFile>& files) {
  for (const Parameter& parameter : settings.table()) {
    if (!settings.has(parameter.key) || parameter.type == Type::custom) continue;
    std::string text =
        parameter.most_entries > 1 ? join(settings.texts(parameter.key), ", ") : settings.text(parameter.key);
    if (const auto file = files.find(text); file != files.end()) text = "a file of " + file->second.fingerprint();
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

Value resolved_geometry(const Job& job, const Layout& layout, const Scan& scan) {
  Value geometry = job.geometry.values();
  if (const AngleSpec& angles = job.scan.angles.value(); angles.listed.empty()) {
    geometry.set("angles", Value::map());
    geometry["angles"].set("start", scalar_of(angles.start));
    geometry["angles"].set("stop", scalar_of(angles.stop));
    geometry["angles"].set("include_stop", scalar_of(angles.include_stop));
    geometry["angles"].set("count", scalar_of(scan.angles.size()));
  } else {
    geometry.set("angles", list_of(angles.listed));
  }
  geometry.set("center", scalar_of(scan.center));
  geometry.set("pixel_size", list_of(std::array{scan.pixel_size, job.scan.row_pitch(layout)}));
  geometry.set("volume_size", list_of(std::array{scan.nx, scan.ny}));
  geometry.set("voxel_size", scalar_of(scan.voxel_size));
  return geometry;
}

}  // namespace

std::string recipe_of(const Job& job, const std::map<fs::path, NiftiFile>& side_files) {
  std::string recipe;
  if (job.domain == Domain::projections) recipe += "input.axes: " + join(axis_names(job.axes), ", ") + "\n";
  std::vector<std::string> names;
  for (const Step& step : job.steps) {
    const auto earlier = std::ranges::count(names, step.type->name);
    names.push_back(step.type->name);
    add_lines(recipe, step.settings, earlier == 0 ? names.back() : fmt::format("{}#{}", names.back(), earlier + 1),
              side_files);
    if (!step.type->solves) continue;
    add_lines(recipe, job.geometry, "geometry", side_files);
    recipe += "geometry.angles: " + describe(job.scan.angles.value()) + "\n";
  }
  if (job.compresses()) recipe += "output.compression: gzip\n";
  return recipe + "pipeline: [" + join(names, ", ") + "]\n";
}

std::string with_input(const std::string& job_recipe, const std::string& input_fingerprint) {
  return "input: a file of " + input_fingerprint + "\n" + job_recipe;
}

bool have_same_input(const std::string& stored, const std::string& wanted) {
  return lines_of(stored)["input"] == lines_of(wanted)["input"];
}

std::string describe_changes(const std::string& stored, const std::string& wanted) {
  std::map<std::string, std::string> before = lines_of(stored);
  std::map<std::string, std::string> now = lines_of(wanted);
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

std::string resolved_job(const Job& job, const fs::path& input, const Layout& layout, const Scan* scan) {
  Value root = Value::map();
  root["input"].set("files", Value::scalar(input));
  if (job.domain == Domain::projections) root["input"].set("axes", list_of(axis_names(job.axes)));
  if (scan != nullptr) root.set("geometry", resolved_geometry(job, layout, *scan));
  root.set("pipeline", Value::list({}));
  for (const Step& step : job.steps)
    root["pipeline"].children.emplace_back().set(step.type->name, step.settings.values());
  root.set("output", job.output.values());
  root["output"].set("directory", Value::scalar(job.directory));
  root.set("resources", job.resources.values());
  return to_yaml(root);
}

}  // namespace tomobatch
