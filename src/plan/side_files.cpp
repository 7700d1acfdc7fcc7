#include "plan/side_files.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "io/fingerprint.hpp"
#include "io/series.hpp"
#include "plan/recipe.hpp"

namespace tomobatch {
namespace {

void require_same(const FileWatch& watch) {
  if (const std::optional<fs::path> changed = watch.changed(true))
    throw ResourceError(changed->string() + ": it changed during the run. Run again when it is complete");
}

/// Calls `open(key)` for each file of the stages, and `fail(settings, parameter's key, error)` where that throws.
template <class Open, class Fail>
void for_each_file(const Job& job, Open open, Fail fail) {
  for (const StageSpec& spec : job.stages) {
    for (const Parameter& parameter : spec.type->parameters) {
      if (!parameter.names_file() || !spec.settings.file(parameter.key)) continue;
      try {
        open(side_key(spec.settings, parameter.key));
      } catch (const ItemError& error) {
        fail(spec.settings, parameter.key, error.what());
      }
    }
  }
}

}  // namespace

SideFiles::SideFiles(const Job& job, const fs::path& copies) : host_memory_(job.memory_cap("host_memory")) {
  Mistakes mistakes;
  const auto open = [&](const SideKey& key) {
    if (!headers_.contains(key)) add(key, open_file_or_series(key.first, key.second), copies);
  };
  // Where items differ, all may have another file in its place.
  for_each_file(job, open, [&](const Settings& settings, const std::string& key, const std::string& error) {
    if (!job.study->lets_items_differ()) mistakes.add(settings, key, error);
  });
  mistakes.raise();
}

SideFiles::SideFiles(const Job& job, const SideFiles& common, std::vector<std::string>& problems) {
  Mistakes mistakes;
  const auto open = [&](const SideKey& key) {
    if (headers_.contains(key)) return;
    if (!common.headers_.contains(key)) return add(key, open_file_or_series(key.first, key.second), std::nullopt);
    headers_.emplace(key, common.headers_.at(key));
    marks_.emplace(key, common.marks_.at(key));
  };
  for_each_file(job, open, [&](const Settings& settings, const std::string& key, const std::string& error) {
    if (std::ranges::count(job.own_files, settings.text(key), &NamedFile::path) == 0)
      return mistakes.add(settings, key, error);
    problems.push_back(settings.place(key) + ": " + error);
  });
  mistakes.raise();
}

void SideFiles::add(const SideKey& key, InputFile file, const std::optional<fs::path>& copies) {
  const FileWatch watch(file.all_files());
  std::ranges::copy(watch.files(), std::back_inserter(files_));
  marks_[key] = {file.fingerprint(), FileWatch(file.further_files(file.linked)).fingerprint()};
  file.members.clear();
  file.linked.clear();
  if (file.array.compressed && copies) {
    const fs::path copy = *copies / (hash_of(key.first + name_of(key.second) + watch.fingerprint()) + ".raw");
    originals_.emplace(copy, Original{std::exchange(file.array, file.array.in_plain_copy(copy, 0)), watch});
  } else {
    in_place_.push_back(watch);
  }
  headers_.emplace(key, std::move(file));
}

std::string SideFiles::recipe_lines(const SideKey& side, const std::string& key) const {
  const Marks& marks = marks_.at(side);
  return fmt::format("{}: a file of {}{}{}\n", key, marks.fingerprint, linked_line(key, marks.linked),
                     reading_line(key, headers_.at(side).reading));
}

void SideFiles::make_copies() const {
  for (const auto& [copy, original] : originals_) {
    const StoredArray& array = original.array;
    if (has_size(copy, array.plain_bytes())) continue;
    if (host_memory_ && array.reader_bytes > *host_memory_) {
      throw ResourceError(fmt::format(
          "{}: decoding it needs {} of host memory, but resources.host_memory allows {}. Allow more, or store it in "
          "smaller chunks or strips",
          array.path.string(), format_bytes(array.reader_bytes), format_bytes(*host_memory_)));
    }
    make_folders(copy.parent_path());
    const File partial(fs::path(copy) += ".partial", File::Mode::create);
    array.write_plain_copy(partial, 0);
    require_same(original.watch);
    publish_file(partial.path(), copy);
  }
}

std::uint64_t SideFiles::missing_copy_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [copy, original] : originals_) bytes += fs::exists(copy) ? 0 : original.array.plain_bytes();
  return bytes;
}

void SideFiles::require_unchanged() const { std::ranges::for_each(in_place_, require_same); }

}  // namespace tomobatch
