#include "plan/input_guard.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace tomobatch {

InputGuard::InputGuard(const Planner& planner, const std::vector<Item>& items) : planner_(planner) {
  const Job& job = planner.job();
  const OutputPaths& paths = planner.paths();
  if (job.has_stage("export")) exports_.emplace();
  std::set<std::string> names;
  for (const Item& item : items) {
    names.insert(item.name);
    for (fs::path folder = fs::path(item.name).parent_path(); !folder.empty(); folder = folder.parent_path())
      output_folders_.insert(entry_of(job.directory / folder));
  }
  add_output(paths.index(), "the index", outputs_);
  add_output(paths.report(), "the report", outputs_);
  if (job.output.has("merged")) add_output(job.directory / job.output.text("merged"), "the merged file", outputs_);
  for (const Item& item : items) {
    add_output(paths.result(item), "the result of " + item.name, outputs_);
    for (std::size_t at = item.name.find('_'); at != std::string::npos; at = item.name.find('_', at + 1)) {
      if (names.contains(item.name.substr(0, at))) entangled_.insert({item.name, item.name.substr(0, at)});
    }
  }
  for (const fs::path& path : job.files_read) protect(path);
  for (const fs::path& path : planner.side_files().files()) protect(path);
}

/// With the links among its folders resolved, but not the last: an output replaces a link, not what that leads to.
fs::path InputGuard::entry_of(const fs::path& path) {
  const auto [folder, is_new] = real_folders_.try_emplace(path.parent_path());
  if (std::error_code error; is_new) {
    folder->second = fs::weakly_canonical(fs::absolute(path).parent_path(), error);
    if (error) folder->second = path.parent_path();
  }
  return folder->second / path.filename();
}

void InputGuard::add_output(const fs::path& path, const std::string& owner, std::map<std::string, std::string>& names) {
  const fs::path entry = entry_of(path);
  const auto [known, is_new] = names.emplace(entry, owner);
  if (!is_new || output_folders_.contains(entry)) {
    throw JobError(fmt::format("{}: {} would be both {} and {}. Rename an input or a preview",
                               planner_.job().output.place("directory"), path.string(),
                               is_new ? "a folder of results" : known->second, owner));
  }
  if (exports_) exports_->add_output(entry);
  if (const auto input = pictured_.find(entry); input != pictured_.end()) refuse_replacing(input->second);
}

void InputGuard::refuse_replacing(const fs::path& input) const {
  throw JobError(fmt::format("{}: an output would replace the input {}. Choose another directory",
                             planner_.job().output.place("directory"), input.string()));
}

void InputGuard::protect(const fs::path& input) {
  constexpr int kMostLinks = 40;  // as in Linux
  const OutputPaths& paths = planner_.paths();
  std::error_code not_a_link;
  fs::path path = input;
  for (int links = 0; links <= kMostLinks && !not_a_link; ++links) {
    const fs::path entry = entry_of(path);
    if (entry == paths.results_table()) reads_results_table_ = true;
    if (outputs_.contains(entry) || entry.string().starts_with(paths.batch_tallies({}).string()) ||
        is_below(paths.work(), entry) || is_below(paths.panel({}).parent_path(), entry))
      refuse_replacing(input);
    if (exports_) exports_->add_input(entry);
    if (to_lower(entry.extension().string()) == ".png") pictured_.emplace(entry, input);
    path = entry.parent_path() / fs::read_symlink(path, not_a_link);
  }
}

void InputGuard::add_input(const Item& item) {
  if (!item.is_series) protect(FileName::of(item.path).file);
  if (planner_.job().study->lets_items_differ()) {
    const std::shared_ptr<const Variant> variant = planner_.variant(item);
    for (const NamedFile& file : variant->job.own_files) protect(FileName::of(file.path).file);
    for (const fs::path& path : variant->job.files_read) protect(path);
    for (const fs::path& path : variant->side_files.files()) protect(path);
  }
  const std::shared_ptr<const OpenedInput> opened = planner_.open(item);
  for (const fs::path& path : opened->files.files()) protect(path);
}

void InputGuard::add_outputs(const Item& item, const ItemPlan& plan) {
  std::map<std::string, std::string> own;  // a batch may have millions
  for (const std::string& name : picture_names(plan)) {
    const fs::path path = planner_.paths().picture_prefix(item) + name;
    std::error_code ignored;
    const bool is_kept = entangled_.contains(item.name) || fs::exists(fs::symlink_status(path, ignored));
    add_output(path, fmt::format("the preview {} of {}", name, item.name), is_kept ? outputs_ : own);
  }
  for (const auto& [stage, files] : plan.exports)
    exports_->add(files, entry_of(files.pattern()).parent_path(), planner_.paths().directory(), item.name);
}

void InputGuard::check_exports() {
  if (!exports_) return;
  for (const std::string& folder : output_folders_) exports_->add_output_folder(folder);
  if (const std::optional<std::string> clash = exports_->find_clash())
    throw JobError(fmt::format("{}: {}", planner_.job().file.string(), *clash));
}

}  // namespace tomobatch
