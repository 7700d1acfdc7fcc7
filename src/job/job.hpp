#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "io/table_file.hpp"
#include "job/sweep.hpp"
#include "job/templates.hpp"
#include "stages/common/stage.hpp"

namespace tomobatch {

struct StageSpec {
  const StageType* type;
  Settings settings;
};

/// What sets the items of a job apart.
struct Study {
  Value root;  // the job as it was typed, with --set
  Sweep sweep;
  std::optional<TableFile> table;
  bool has_templates = false;  // in the paths of side files

  bool lets_items_differ() const { return has_templates || table || !sweep.empty(); }
};

/// A file that a template or the table names for one item.
struct NamedFile {
  std::string field;
  std::string path;
};

/// A job that has been checked as far as that is possible without its data.
struct Job {
  fs::path file;
  fs::path folder;  // where its relative paths start
  Settings input;
  Settings geometry;
  std::vector<StageSpec> stages;
  Settings output;
  Settings resources;

  std::vector<std::string> patterns;
  Domain domain = Domain::volume;  // of the input
  AxisOrder axes;
  ScanSpec scan;
  fs::path directory;
  std::vector<fs::path> files_read;  // itself, its table, and those of its angles or vectors
  std::vector<std::string> warnings;

  /// Where items differ, the geometry and the stages of the job as a whole lack what they differ in.
  std::shared_ptr<const Study> study;
  // Of one item's job:
  std::vector<NamedFile> own_files;
  std::vector<std::string> problems;  // with its own angles or vectors

  bool uses_geometry() const {
    return std::ranges::any_of(stages, [](const StageSpec& spec) { return spec.type->gives.has_value(); });
  }
  /// From its text alone, so that the answer stays when files come and go.
  bool names_one_item() const { return patterns.size() == 1 && !has_wildcard(patterns[0]); }
  bool has_stage(std::string_view name) const {
    return std::ranges::any_of(stages, [&](const StageSpec& spec) { return spec.type->name == name; });
  }
  bool keeps_data() const { return output.flag("data"); }
  bool compresses() const { return output.text("compression") == "gzip"; }
  std::optional<std::size_t> memory_cap(std::string_view key) const;
};

/// What a command line says of a job.
struct JobSource {
  fs::path file;
  std::vector<std::string> overrides;  // KEY=VALUE
  std::string device;
  fs::path site;
};

/// Throws JobError with all of the job's mistakes.
Job load_job(const JobSource& source);
/// The job for one item: with its row of the table, then its combination of the sweep, and its templates filled.
/// Throws as `load_job` and `Templates::fill` do.
Job job_for(const Job& common, const Templates& templates, std::optional<std::size_t> row, Index combination);
/// Where its relative paths start.
fs::path folder_of_job(const fs::path& file);

struct Section {
  std::string name;
  ParameterTable parameters;
};
/// The parts of a job other than its pipeline.
const std::vector<Section>& job_sections();
const ParameterTable& section_table(std::string_view name);

}  // namespace tomobatch
