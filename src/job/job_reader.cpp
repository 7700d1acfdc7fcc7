#include "job/job_reader.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "geometry/scan_keys.hpp"
#include "io/angle_file.hpp"
#include "job/overrides.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class JobReader {
 public:
  /// `templates` are those of one item, or null for the job as a whole.
  JobReader(Value root, const fs::path& file, fs::path folder, std::shared_ptr<const Study> study,
            const Templates* templates)
      : root_(std::move(root)), templates_(templates) {
    job_.file = file;
    job_.files_read = {file};
    job_.folder = std::move(folder);
    job_.study = std::move(study);
    if (job_.study->table) job_.files_read.push_back(job_.study->table->path);
  }

  Job read() && {
    mistakes_.add_unknown_keys(root_, {"input", "geometry", "pipeline", "sweep", "output", "resources"});
    job_.input = section("input");
    const Mistakes of_sections = mistakes_;
    read_scan();
    read_steps();
    add_implied_steps();
    if (is_incomplete()) mistakes_ = of_sections;
    job_.output = section("output");
    job_.resources = section("resources");
    read_input();
    read_output();
    mistakes_.raise();
    return std::move(job_);
  }

 private:
  Settings section(const std::string& name) { return {root_[name], section_table(name), name, job_.folder, mistakes_}; }

  /// An item's row and combination may yet set what is missing or wrong.
  bool is_incomplete() const { return templates_ == nullptr && job_.study->lets_items_differ(); }

  std::optional<std::string> own_file(const Value& typed, const std::string& field) {
    if (!job_.study->lets_items_differ()) return std::nullopt;
    const std::optional<TableFile>& table = job_.study->table;
    const bool is_cell = table && typed.where.starts_with(table->path.string() + ", ");
    const fs::path folder = is_cell ? table->path.parent_path() : job_.folder;
    std::string path = expand_path(typed.text);
    if (std::error_code ignored; has_template(path) && !fs::exists(folder / FileName::of(path, folder).file, ignored)) {
      if (templates_ == nullptr) throw JobError("it differs from item to item");
      path = templates_->fill(path, typed.where + ": " + field);
    } else if (!is_cell) {
      return std::nullopt;
    }
    const FileName name = FileName::of(path, folder);
    return job_.own_files.emplace_back(NamedFile{field, (folder / name.file).string() + name.suffix()}).path;
  }

  void read_scan() {
    job_.geometry =
        Settings(root_["geometry"], section_table("geometry"), "geometry", job_.folder, mistakes_, {}, own_file_);
    // What is wrong with an item's own angles or vectors fails that item alone.
    const auto report = [&](const std::string& where, const std::string& field, const std::string& message) {
      if (job_.own_files.empty()) return mistakes_.add(where, field, message);
      job_.problems.push_back(fmt::format("{}: {}: {}", where, field, message));
    };
    const auto numbers_of = [&](const NumberFile& file) {
      std::ranges::copy(file.files, std::back_inserter(job_.files_read));
      return file.numbers;
    };
    const auto angles_in = [&](const fs::path& path, AngleSpec& angles) {
      const NumberFile file = read_angles(path);
      angles.listed = numbers_of(file);
      if (file.were_radians) angles.unit = AngleSpec::Unit::stated;
    };
    const auto vectors_in = [&](const fs::path& path) { return numbers_of(read_rows(path, 12)); };
    job_.scan = read_geometry(job_.geometry, {job_.folder, own_file_, angles_in, vectors_in, report}, mistakes_);
  }

  void read_input() {
    const std::string key = job_.input.was_typed("series") ? "series" : "files";
    if (job_.input.was_typed("files") == job_.input.was_typed("series") && root_["input"].kind != Value::Kind::scalar &&
        root_["input"].kind != Value::Kind::list) {
      mistakes_.add(job_.input, key,
                    key == "series" ? "stands in place of input.files. Keep one of them"
                                    : "is missing. Add it: " + job_.input.parameter(key).help);
    }
    for (const std::string& typed : job_.input.texts(key)) {
      mistakes_.attempt(job_.input.value(key).where, "input." + key,
                        [&] { job_.patterns.push_back(expand_path(typed)); });
    }
    const std::vector<std::string> axes = job_.input.texts("axes");
    const auto first =
        std::ranges::find_if(job_.stages, [](const StageSpec& spec) { return spec.type->takes.has_value(); });
    if (!axes.empty() || (first != job_.stages.end() && first->type->takes == Domain::projections)) {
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
      mistakes_.attempt(job_.output.value("directory").where, "output.directory", [&] {
        std::error_code error;
        job_.directory = fs::weakly_canonical(job_.folder / expand_path(job_.output.text("directory")), error);
        if (error) throw JobError("it cannot be reached: " + error.message());
        if (fs::exists(job_.directory) && !fs::is_directory(job_.directory))
          throw JobError(job_.directory.string() + " is a file. Name a folder");
      });
    }
    const auto is_export = [](const Value& entry) { return stage_name_of(entry) == "export"; };
    if (job_.output.has("data") && !job_.keeps_data() && std::ranges::none_of(root_["pipeline"].children, is_export))
      mistakes_.add(job_.output, "data", "without /data or an export stage, nothing would be kept. Add one");
    if (!job_.output.has("merged")) return;
    const fs::path merged = job_.output.text("merged");
    const bool is_hdf5 = merged.extension() == ".h5" || merged.extension() == ".hdf5" || merged.extension() == ".nxs";
    if (merged.has_parent_path() || !is_hdf5 || merged == "index.h5") {
      mistakes_.add(job_.output.value("merged").where, "output.merged",
                    "expected a plain file name that ends in .h5, other than index.h5");
    }
  }

  void read_steps() {
    const Value pipeline = root_["pipeline"];
    if (pipeline.kind != Value::Kind::list && pipeline.kind != Value::Kind::empty) {
      return mistakes_.add(pipeline.where, "pipeline", "expected a list. Start each stage's line with '- '");
    }
    for (const Value& entry : pipeline.children) {
      mistakes_.attempt(entry.where, "pipeline", [&] {
        const StageType& type = stage_type(stage_name_of(entry));
        if (entry.children.size() > 1) {
          throw JobError(fmt::format("'{}' stands beside {}. Indent a parameter deeper, or start a stage with '- '",
                                     entry.children[1].key, type.name));
        }
        const Value given = entry.children.empty() ? Value{.where = entry.where} : entry.children[0];
        StageSpec spec{&type, Settings(given, type.parameters, type.name, job_.folder, mistakes_, saved_, own_file_)};
        if (type.check != nullptr) type.check(spec.settings, mistakes_);
        note_outputs(spec);
        if (job_.problems.empty() && !is_incomplete()) check_order(spec, entry.where);
        job_.stages.push_back(std::move(spec));
      });
    }
  }

  void add_implied_steps() {
    for (StageSpec& spec : std::exchange(job_.stages, {})) {
      if (spec.type->gives == Domain::volume && job_.scan.leans())
        job_.stages.push_back({&roll_type(false), spec.settings});
      job_.stages.push_back(spec);
      if (spec.type->gives == Domain::projections && job_.scan.roll != 0)
        job_.stages.push_back({&roll_type(true), spec.settings});
    }
  }

  void check_order(const StageSpec& spec, const std::string& where) {
    const StageType& type = *spec.type;
    const auto maker = std::find_if(job_.stages.rbegin(), job_.stages.rend(), [](const StageSpec& earlier) {
      return earlier.type->gives || earlier.type->takes;
    });
    if (type.takes && maker != job_.stages.rend() && maker->type->gives.value_or(*maker->type->takes) != type.takes) {
      throw JobError(
          type.takes == Domain::volume
              ? fmt::format("{} takes a volume, but after {} the data is projections. Move it, or remove it", type.name,
                            maker->type->name)
              : fmt::format("{} takes projections, but {} has made a volume of them. Move it up, or remove it",
                            type.name, maker->type->name));
    }
    if (type.gives == Domain::projections) check_projecting(type.name);
    if (type.gives != Domain::volume) return;
    if (!job_.scan.angles && !may_bring_angles())
      throw JobError(type.name + " needs geometry.angles, such as {start: 0, stop: 180}");
    const auto changer = std::find_if(job_.stages.rbegin(), job_.stages.rend(), [](const StageSpec& earlier) {
      return !earlier.type->keeps_attenuation || earlier.type->gives;
    });
    if (changer == job_.stages.rend() || changer->type->gives) return;
    job_.warnings.push_back(
        fmt::format("{}: {} runs on the projections before {}, so the result's values are no longer attenuation", where,
                    changer->type->name, type.name));
  }

  void check_projecting(const std::string& name) const {
    const ScanSpec& scan = job_.scan;
    if (!scan.angles || (scan.angles->listed.empty() && !scan.angles->count && !job_.geometry.was_typed("vectors")))
      throw JobError(name + " needs geometry.angles with their count, such as {start: 0, stop: 180, count: 360}");
    if (job_.geometry.was_typed("vectors") && scan.detector_size.size() != 2)
      throw JobError(name + " with vectors needs geometry.detector_size: [columns, rows]");
    if (job_.input.has("axes") && !job_.uses_geometry())
      throw JobError(name + " takes a volume, but input.axes says that the input is projections. Remove that");
  }

  /// A scanner's HDF5 file has its own.
  bool may_bring_angles() const {
    return std::ranges::any_of(job_.input.texts("files"), [](const std::string& pattern) {
      return to_lower(pattern).find(".nii") == std::string::npos;
    });
  }

  /// No two stages may write the same image or picture.
  void note_outputs(const StageSpec& spec) {
    const bool saves = spec.type->name == "save";
    const char* key = saves ? "name" : "file";
    if ((!saves && spec.type->name != "preview") || !spec.settings.has(key)) return;
    std::vector<std::string>& names = saves ? saved_ : pictures_;
    if (std::ranges::count(names, spec.settings.text(key)) != 0)
      mistakes_.add(spec.settings, key,
                    "an earlier stage writes '" + spec.settings.text(key) + "' too. Choose another");
    names.push_back(spec.settings.text(key));
  }

  std::vector<std::string> saved_;
  std::vector<std::string> pictures_;
  Value root_;
  const Templates* templates_;
  OwnFile own_file_ = std::bind_front(&JobReader::own_file, this);
  Job job_;
  Mistakes mistakes_;
};

}  // namespace

Job read_job(Value root, const fs::path& file, std::shared_ptr<const Study> study) {
  return JobReader(std::move(root), file, folder_of_job(file), std::move(study), nullptr).read();
}

Job read_job_of_item(Value root, const Job& common, const Templates& templates) {
  return JobReader(std::move(root), common.file, common.folder, common.study, &templates).read();
}

}  // namespace tomobatch
