#include "pipeline/items.hpp"

#include <fmt/core.h>

#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/file_pattern.hpp"

namespace tomobatch {
namespace {

/// The same file twice, or the two files of one .hdr and .img pair.
bool is_same_input(const fs::path& a, const fs::path& b) {
  const auto is_single = [](const fs::path& path) {
    return to_lower(path.filename().string()).find(".nii") != std::string::npos;
  };
  if (a.lexically_normal() == b.lexically_normal()) return true;
  return !is_single(a) && !is_single(b) && without_nifti_extension(a) == without_nifti_extension(b);
}

}  // namespace

std::vector<Item> list_items(const Job& job) {
  const std::string where = job.input.value("files").where;
  Mistakes mistakes;
  std::vector<Item> items;
  std::map<std::string, std::size_t> places;
  for (const std::string& pattern : job.patterns) {
    const std::vector<Match> matches = match_files(job.folder, pattern);
    if (std::error_code ignored; fs::is_directory(job.folder / pattern, ignored)) {
      mistakes.add(where, "input.files", fmt::format("{0} is a folder. Name its files, such as {0}/*.nii.gz", pattern));
    } else if (matches.empty()) {
      mistakes.add(where, "input.files",
                   fmt::format("no file matches {}. Relative paths start at the job file's folder",
                               (job.folder / pattern).string()));
    }
    for (const Match& match : matches) {
      const fs::path name = without_nifti_extension(match.relative).lexically_normal();
      const auto refuse = [&](const std::string& reason) {
        mistakes.add(where, "input.files", fmt::format("{} {}", match.path, reason));
      };
      const auto [place, is_new] = places.emplace(name, items.size());
      if (is_new) items.push_back({name, match.path});
      if (!is_same_input(items[place->second].path, match.path)) {
        refuse(fmt::format("and {} would both be named '{}'. Rename one, or match their folders with a wildcard",
                           items[place->second].path, name.string()));
      } else if (*name.begin() == ".." || *name.begin() == ".work") {
        refuse("would have its result outside the output directory's results. Leave .. out after a wildcard");
      } else if (*name.begin() == "index" ||
                 (job.output.has("merged") && job.output.text("merged") == name.string() + ".h5")) {
        refuse(fmt::format("would be named '{}', like the index or the merged file. Rename it", name.string()));
      }
    }
  }
  mistakes.raise();
  return items;
}

}  // namespace tomobatch
