#include "plan/items.hpp"

#include <fmt/format.h>

#include <map>
#include <regex>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/file_pattern.hpp"
#include "io/fingerprint.hpp"
#include "io/index_file.hpp"
#include "io/signature.hpp"
#include "plan/output_paths.hpp"
#include "plan/pooled_frames.hpp"
#include "plan/study_items.hpp"
#include "report/report_page.hpp"
#include "report/results_csv.hpp"

namespace tomobatch {
namespace {

bool is_same_input(const fs::path& a, const fs::path& b) {
  return a.lexically_normal() == b.lexically_normal() || are_pair(a, b);
}

/// A pattern for an earlier job's results also matches their index and merged file.
bool is_collection(const fs::path& path) {
  try {
    return path.extension() == ".h5" && !read_index(path).empty();
  } catch (const ItemError&) {
    return false;
  }
}

/// The series in a match's folder. raw_???.tiff is named raw, and *.tif after its folder.
Item series_of(const Match& match, const fs::path& pattern) {
  static const std::regex wildcards(R"([-_. ]*(\[[^\]]*\]|[*?])+[-_. ]*)");
  const std::string typed = without_data_extension(pattern.filename()).string().substr(0, 255);
  std::string stem = join(split(std::regex_replace(typed, wildcards, "/"), "/"), "_");
  const fs::path folder = fs::path(match.relative).parent_path();
  if (stem.empty() && folder.empty()) stem = fs::path(match.path).lexically_normal().parent_path().filename();
  return {stem.empty() ? folder : folder / stem, fs::path(match.path).parent_path() / pattern.filename(), true};
}

bool is_merged_file(const Job& job, const fs::path& path) {
  return job.output.has("merged") && path.filename() == job.output.text("merged");
}

/// With the links among its folders resolved.
fs::path real_place_of(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(path.parent_path(), ignored) / path.filename();
}

std::vector<Item> items_matching(const Job& job, const std::string& typed) {
  const FileName pattern = FileName::of(typed, job.folder);
  const bool is_series = job.input.has("series");
  std::vector<Item> items;
  for (const Match& match : match_files(job.folder, pattern.file)) {
    if (!match.is_file) {
      items.push_back({match.relative, match.path});  // it fails by name
      continue;
    }
    if (has_wildcard(pattern.file.string())) {
      // Results in the folder where the pattern starts may be those of another job.
      const fs::path start = real_place_of(match.path.substr(0, match.path.size() - match.relative.size()) + "x");
      const bool is_image = without_data_extension(match.path) != match.path && !is_merged_file(job, match.path);
      if ((!is_image || !is_below(job.directory, start)) && is_output_in(job.directory, match.path)) continue;
      if ((is_series || pattern.inner.empty()) && is_collection(match.path)) continue;
    }
    Item item = is_series ? series_of(match, pattern.file) : Item{without_data_extension(match.relative), match.path};
    item.path += pattern.suffix();
    if (is_series && !items.empty() && items.back().path == item.path) continue;
    items.push_back(std::move(item));
    // The files of a series have only their folders in common.
    for (const std::vector<std::string>& part :
         std::span(match.wildcards).first(match.wildcards.size() - (is_series ? 1 : 0)))
      std::ranges::copy(part, std::back_inserter(items.back().wildcards));
  }
  for (Item& item : items) item.input_name = item.name = fs::path(item.name).lexically_normal();
  return items;
}

fs::path first_file_of(const Item& item) {
  const std::vector<Match> files = item.is_series ? match_files("/", item.path) : std::vector<Match>();
  return files.empty() ? item.path : files[0].path;
}

/// By pattern. A wildcard passes over the result and the exports of another of the job's inputs.
std::vector<std::vector<Item>> all_matches(const Job& job) {
  std::vector<std::vector<Item>> matches;
  std::multimap<fs::path, std::string> inputs;        // by their results
  std::multimap<std::string, std::string> exporters;  // the same by the hashes of their names
  for (const std::string& pattern : job.patterns) {
    for (const Item& item : matches.emplace_back(items_matching(job, pattern))) {
      inputs.emplace(OutputPaths(job.directory).result(item), item.path);
      if (job.has_stage("export")) exporters.emplace(hash_of(item.name), item.path);
    }
  }
  const auto is_result_of_other = [&](const Item& item) {
    const fs::path file = FileName::of(item.path).file;
    if (item.is_series || file.extension() != ".h5") return false;
    const auto [first, end] =
        inputs.equal_range(job.study->sweep.empty() ? real_place_of(file) : real_place_of(file).parent_path() += ".h5");
    return std::any_of(first, end, [&](const auto& input) { return !is_same_input(input.second, item.path); }) &&
           is_output_in(job.directory, file);
  };
  const auto is_export_of_other = [&](const Item& item) {
    if (exporters.empty() || !is_below(job.directory, real_place_of(item.path))) return false;
    const fs::path file = real_place_of(first_file_of(item));
    const std::optional<Signature> signature = Signature::in(file);
    if (!signature || signature->folder != Signature::folder_of(job.directory, file)) return false;
    const auto [first, end] = exporters.equal_range(signature->input);
    return std::any_of(first, end, [&](const auto& input) { return !is_same_input(input.second, item.path); });
  };
  for (std::size_t place = 0; place < matches.size(); ++place) {
    if (!has_wildcard(job.patterns[place])) continue;
    std::erase_if(matches[place],
                  [&](const Item& item) { return is_result_of_other(item) || is_export_of_other(item); });
  }
  return matches;
}

}  // namespace

Templates Item::templates() const {
  const fs::path file = FileName::of(path).file;
  return {.dir = real_place_of(file).parent_path(),
          .name = is_series ? fs::path(input_name).filename() : without_data_extension(file.filename()),
          .item = input_name,
          .wildcards = wildcards,
          .columns = columns};
}

std::vector<Item> list_items(const Job& job) {
  const char* key = job.input.has("series") ? "series" : "files";
  Mistakes mistakes;
  std::vector<Item> items;
  std::map<std::string, std::size_t> places;
  const std::vector<std::vector<Item>> by_pattern = all_matches(job);
  for (std::size_t index = 0; index < by_pattern.size(); ++index) {
    const std::string& pattern = job.patterns[index];
    const std::vector<Item>& matches = by_pattern[index];
    if (std::error_code ignored; fs::is_directory(job.folder / pattern, ignored)) {
      mistakes.add(job.input, key,
                   fmt::format("{0} is a folder. Name its files, such as {0}/*.{1}", pattern,
                               job.input.has("series") ? "tif" : "nii.gz"));
    } else if (matches.empty()) {
      mistakes.add(job.input, key,
                   fmt::format("no file matches {}. Relative paths start at the job file's folder",
                               (job.folder / pattern).string()));
    }
    for (const Item& item : matches) {
      const auto refuse = [&](const std::string& reason) {
        mistakes.add(job.input, key, fmt::format("{} {}", item.path, reason));
      };
      const auto [place, is_new] = places.emplace(item.name, items.size());
      if (is_new) items.push_back(item);
      const std::string top = item.name.substr(0, item.name.find('/'));
      if (!is_same_input(items[place->second].path, item.path)) {
        refuse(fmt::format("and {} would both be named '{}'. Rename one, or match their folders with a wildcard",
                           items[place->second].path, item.name));
      } else if (!is_new) {
        continue;
      } else if (top.empty() || top == ".." || top == ".work" || top == ".cards") {
        refuse("would have its result outside the output directory's results. Leave .. out after a wildcard");
      } else if (top == "index" || (job.output.has("merged") && job.output.text("merged") == item.name + ".h5")) {
        refuse(fmt::format("would be named '{}', like the index or the merged file. Rename it", item.name));
      }
    }
  }
  mistakes.raise();
  require_common_frames(job, items);
  return items_of_study(*job.study, std::move(items));
}

bool is_below(const fs::path& folder, const fs::path& path) {
  return path.string().starts_with((folder / "").string());
}

bool is_output_in(const fs::path& directory, const fs::path& path) {
  if (path.filename() == "results.csv") return is_below(directory, real_place_of(path)) && is_results_csv(path);
  const std::string extension = to_lower(path.extension().string());
  const bool may_be_hdf5 = extension == ".h5" || extension == ".hdf5" || extension == ".nxs";
  const bool may_be_export = ImageFile::format_of(path.filename()).has_value();
  if ((!may_be_hdf5 && !may_be_export && extension != ".png" && extension != ".html") ||
      !is_below(directory, real_place_of(path)))
    return false;
  if (may_be_export) return Signature::in(path).has_value();
  try {
    if (may_be_hdf5) return is_result(path) || !read_index(path).empty();
    return extension == ".png" ? looks_encoded_here(read_file(path).value_or("")) : is_report(path);
  } catch (const ItemError&) {
    return false;
  }
}

}  // namespace tomobatch
