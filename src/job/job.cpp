#include "job/job.hpp"

#include <fmt/format.h>

#include "io/yaml.hpp"
#include "job/job_reader.hpp"
#include "job/overrides.hpp"
#include "job/site.hpp"

namespace tomobatch {
namespace {

/// The name of an export is no setting that items differ in: each plan fills that in.
bool holds_template(const Value& value) {
  return value.key != "export" && (has_template(value.text) || std::ranges::any_of(value.children, holds_template));
}

/// Nothing if the job's own mistake stands in the way, which is named with its others.
std::optional<TableFile> load_table(Value root, const fs::path& folder, Mistakes& mistakes) {
  Mistakes later;
  const Settings input(root["input"], section_table("input"), "input", folder, later);
  const std::optional<fs::path> path = input.file("table");
  if (!path) return std::nullopt;
  TableFile table = read_table(*path, is_job_key);
  for (const TableFile::Column& column : table.columns) {
    if (column.is_setting && !may_differ_by_item(column.key)) mistakes.add(table.path, column.title, kWhatMayDiffer);
    if (const std::optional<std::string> meant = column.is_setting ? std::nullopt : key_resembling(column.key)) {
      table.warnings.push_back(fmt::format("{}: the column '{}' sets nothing. Did you mean '{}'?", table.path.string(),
                                           column.title, *meant));
    }
  }
  return table;
}

std::shared_ptr<const Study> load_study(Value root, const fs::path& folder) {
  Mistakes mistakes;
  Study study{root, Sweep(root["sweep"], mistakes), load_table(root, folder, mistakes)};
  study.has_templates = holds_template(root["geometry"]) || holds_template(root["pipeline"]);
  mistakes.raise();
  return std::make_shared<const Study>(std::move(study));
}

}  // namespace

std::optional<std::size_t> Job::memory_cap(std::string_view key) const {
  return resources.has(key) ? parse_bytes(resources.text(key)) : std::nullopt;
}

fs::path folder_of_job(const fs::path& file) { return fs::canonical(fs::absolute(file).parent_path()); }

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
  std::shared_ptr<const Study> study = load_study(root, folder_of_job(source.file));
  return read_job(std::move(root), source.file, std::move(study));
}

Job job_for(const Job& common, const Templates& templates, std::optional<std::size_t> row, Index combination) {
  const Study& study = *common.study;
  Value root = study.root;
  std::erase_if(root.children, [](const Value& child) { return child.key == "sweep"; });
  for (std::size_t column = 0; row && column < study.table->columns.size(); ++column) {
    const TableFile::Row& own = study.table->rows.at(*row);
    const auto& [title, key, is_setting] = study.table->columns[column];
    if (!is_setting || own.cells[column].empty()) continue;
    const std::string place = study.table->place(own.number);
    set_key(root, key, parse_setting(own.cells[column], place), fmt::format("{}: {}", place, title));
  }
  study.sweep.apply(combination, root);
  return read_job_of_item(std::move(root), common, templates);
}

}  // namespace tomobatch
