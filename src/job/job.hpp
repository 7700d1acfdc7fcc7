#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "stages/stage.hpp"

namespace tomobatch {

struct StageSpec {
  const StageType* type;
  Settings settings;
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
  std::vector<fs::path> files_read;  // itself, and those of its angles or vectors
  std::vector<std::string> warnings;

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

struct Section {
  std::string name;
  ParameterTable parameters;
};
/// The parts of a job other than its pipeline.
const std::vector<Section>& job_sections();
const ParameterTable& section_table(std::string_view name);

}  // namespace tomobatch
