#include "pipeline/job.hpp"

#include <fmt/core.h>

#include <numbers>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/angle_file.hpp"
#include "io/yaml.hpp"
#include "pipeline/overrides.hpp"
#include "pipeline/site.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class JobReader {
 public:
  JobReader(Value root, const fs::path& file) : root_(std::move(root)) {
    job_.file = file;
    job_.folder = fs::canonical(fs::absolute(file).parent_path());
  }

  Job read() && {
    const std::vector<std::string> names{"input", "geometry", "pipeline", "output", "resources"};
    for (const Value& child : root_.children) {
      if (std::ranges::count(names, child.key) == 0)
        mistakes_.add(child.where, child.key, "unknown key. " + suggest(child.key, names));
    }
    job_.input = section("input");
    job_.geometry = section("geometry");
    read_geometry();
    read_steps();
    job_.output = section("output");
    job_.resources = section("resources");
    read_input();
    read_output();
    mistakes_.raise();
    return std::move(job_);
  }

 private:
  Settings section(const std::string& name) { return {root_[name], section_table(name), name, job_.folder, mistakes_}; }

  /// Records what `action` throws, and goes on.
  template <class Action>
  void attempt(const std::string& where, const std::string& field, Action action) {
    try {
      action();
    } catch (const JobError& error) {
      mistakes_.add(where, field, error.what());
    }
  }

  void read_input() {
    for (const std::string& typed : job_.input.texts("files")) {
      attempt(job_.input.value("files").where, "input.files", [&] { job_.patterns.push_back(expand_path(typed)); });
    }
    const std::vector<std::string> axes = job_.input.texts("axes");
    if (!axes.empty() ||
        std::ranges::any_of(job_.steps, [](const Step& step) { return step.type->takes_projections; })) {
      job_.domain = Domain::projections;
      job_.axes = kProjectionAxes;
    }
    if (axes.empty()) return;
    const auto place = [&](const char* name) { return static_cast<int>(std::ranges::find(axes, name) - axes.begin()); };
    job_.axes = {place("column"), place("angle"), place("row")};
    if (std::max({job_.axes.column, job_.axes.line, job_.axes.slice}) == std::ssize(axes)) {
      mistakes_.add(job_.input.value("axes").where, "input.axes",
                    "expected each of column, row and angle once, such as [column, angle, row]");
    }
  }

  void read_output() {
    if (job_.output.has("directory")) {
      attempt(job_.output.value("directory").where, "output.directory", [&] {
        std::error_code error;
        job_.directory = fs::weakly_canonical(job_.folder / expand_path(job_.output.text("directory")), error);
        if (error) throw JobError("it cannot be reached: " + error.message());
        if (fs::exists(job_.directory) && !fs::is_directory(job_.directory))
          throw JobError(job_.directory.string() + " is a file. Name a folder");
      });
    }
    if (!job_.output.has("merged")) return;
    const fs::path merged = job_.output.text("merged");
    const bool is_hdf5 = merged.extension() == ".h5" || merged.extension() == ".hdf5" || merged.extension() == ".nxs";
    if (merged.has_parent_path() || !is_hdf5 || merged == "index.h5") {
      mistakes_.add(job_.output.value("merged").where, "output.merged",
                    "expected a plain file name that ends in .h5, other than index.h5");
    }
  }

  void read_geometry() {
    const Settings& given = job_.geometry;
    ScanSpec& scan = job_.scan;
    scan.place = given.values().where + ": geometry";
    scan.beam = given.has("beam") && given.text("beam") == "fan" ? Beam::fan : Beam::parallel;
    scan.center = given.optional_number("center");
    scan.pixel_size = given.numbers("pixel_size");
    scan.volume_size = given.numbers("volume_size");
    scan.voxel_size = given.optional_number("voxel_size");
    scan.source_to_axis = given.optional_number("source_to_axis").value_or(0);
    scan.source_to_detector = given.optional_number("source_to_detector").value_or(0);
    for (const std::string key : {"source_to_axis", "source_to_detector"}) {
      const bool typed = root_["geometry"].find(key) != nullptr;
      if (typed == (scan.beam == Beam::fan) || !given.has("beam")) continue;
      mistakes_.add(
          given.values().where, "geometry." + key,
          typed ? "a parallel beam has no source. Set 'beam: fan', or remove it" : "is missing. A fan needs it");
    }
    if (scan.source_to_detector > 0 && scan.source_to_detector < scan.source_to_axis) {
      mistakes_.add(given.value("source_to_detector").where, "geometry.source_to_detector",
                    "is less than source_to_axis. Measure both from the source");
    }
    if (given.has("angles")) read_angles_of(given.value("angles"));
  }

  void read_angles_of(const Value& given) {
    AngleSpec& angles = job_.scan.angles.emplace();
    angles.place = given.where + ": geometry.angles";
    if (given.kind == Value::Kind::list && !given.children.empty()) {
      for (const Value& child : given.children) {
        const std::optional<double> angle = parse_number(child.text);
        if (!angle)
          return mistakes_.add(child.where, "geometry.angles", fmt::format("'{}' is not a finite number", child.text));
        angles.listed.push_back(*angle);
      }
      return;
    }
    const Settings keys(given, section_table("geometry.angles"), "geometry.angles", job_.folder, mistakes_);
    const double unit = keys.has("unit") && keys.text("unit") == "radians" ? 180 / std::numbers::pi : 1;
    const auto typed = [&](const char* key) { return given.find(key) != nullptr; };
    if (given.kind == Value::Kind::map && (typed("file") ? typed("start") || typed("stop") : !typed("stop"))) {
      mistakes_.add(given.where, "geometry.angles", "expected either {start: 0, stop: 180} or {file: angles.txt}");
    }
    if (const std::optional<fs::path> file = keys.file("file"))
      attempt(given.where, "geometry.angles.file", [&] { angles.listed = read_angles(*file); });
    for (double& angle : angles.listed) angle *= unit;
    angles.start = keys.optional_number("start").value_or(0) * unit;
    angles.stop = keys.optional_number("stop").value_or(0) * unit;
    angles.include_stop = keys.has("include_stop") && keys.flag("include_stop");
    if (keys.has("count")) angles.count = keys.integer("count");
    if (!angles.listed.empty() && angles.count && *angles.count != std::ssize(angles.listed)) {
      mistakes_.add(given.where, "geometry.angles.count",
                    fmt::format("is {}, but the file holds {}", *angles.count, angles.listed.size()));
    }
  }

  void read_steps() {
    const Value pipeline = root_["pipeline"];
    if (pipeline.kind != Value::Kind::list && pipeline.kind != Value::Kind::empty) {
      return mistakes_.add(pipeline.where, "pipeline", "expected a list. Start each stage's line with '- '");
    }
    for (const Value& entry : pipeline.children) {
      attempt(entry.where, "pipeline", [&] {
        const StageType& type = stage_type(stage_name_of(entry));
        if (entry.children.size() > 1) {
          throw JobError(fmt::format("'{}' stands beside {}. Indent a parameter deeper, or start a stage with '- '",
                                     entry.children[1].key, type.name));
        }
        const Value given = entry.children.empty() ? Value{.where = entry.where} : entry.children[0];
        Step step{&type, Settings(given, type.parameters, type.name, job_.folder, mistakes_)};
        check_order(step, entry.where);
        job_.steps.push_back(std::move(step));
      });
    }
  }

  void check_order(const Step& step, const std::string& where) {
    for (const Step& earlier : job_.steps) {
      if (earlier.type->solves && step.type->takes_projections) {
        throw JobError(fmt::format("{} takes projections, but {} has made a volume of them. Move it up, or remove it",
                                   step.type->name, earlier.type->name));
      }
    }
    if (!step.type->solves) return;
    if (!job_.scan.angles) throw JobError(step.type->name + " needs geometry.angles, such as {start: 0, stop: 180}");
    const auto changer =
        std::ranges::find_if(job_.steps, [](const Step& earlier) { return !earlier.type->keeps_attenuation; });
    if (changer == job_.steps.end()) return;
    job_.warnings.push_back(
        fmt::format("{}: {} runs on the projections before {}, so the result's values are no longer attenuation", where,
                    changer->type->name, step.type->name));
  }

  Value root_;
  Job job_;
  Mistakes mistakes_;
};

}  // namespace

std::optional<std::size_t> Job::memory_cap(std::string_view key) const {
  return resources.has(key) ? parse_bytes(resources.text(key)) : std::nullopt;
}

Job load_job(const JobSource& source) {
  Value root = load_yaml(source.file);
  if (root.kind != Value::Kind::map)
    throw JobError(source.file.string() + ": this is not a job. A job has the keys input, pipeline and output");
  for (const std::string& assignment : source.overrides) apply_override(root, assignment);
  if (!source.device.empty()) apply_override(root, "resources.device=" + source.device);
  const Site site = load_site(source.site);
  for (const Value& setting : site.resources.values().children) {
    Value& resources = root["resources"];
    const bool is_map = resources.kind == Value::Kind::map || resources.kind == Value::Kind::empty;
    if (is_map && resources.find(setting.key) == nullptr) resources.set(setting.key, setting);
  }
  return JobReader(std::move(root), source.file).read();
}

}  // namespace tomobatch
