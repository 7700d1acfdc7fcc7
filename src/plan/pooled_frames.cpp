#include "plan/pooled_frames.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "io/file_pattern.hpp"

namespace tomobatch {
namespace {

using Labels = std::set<std::string>;

/// The folders of a path, and the words of its file's name. A number at the end of a frame's name only counts.
Labels labels_of(const fs::path& relative, bool is_frame) {
  std::string stem = without_data_extension(relative.filename());
  if (is_frame) stem.erase(stem.find_last_not_of("0123456789") + 1);
  const std::vector<std::string> words = split(stem, "_-. ");
  Labels labels(words.begin(), words.end());
  for (const fs::path& folder : relative.parent_path()) labels.insert(folder);
  return labels;
}

/// A label that ties some matches to some items, but not all to all.
std::optional<std::string> tie_between(const std::vector<Match>& matches, const std::vector<Labels>& items) {
  std::map<std::string, std::size_t> frames_with;
  Labels folders;
  for (const Match& match : matches) {
    for (const std::string& label : labels_of(match.relative, true)) ++frames_with[label];
    for (const fs::path& folder : fs::path(match.relative).parent_path()) folders.insert(folder);
  }
  std::map<std::string, std::size_t> items_with;
  for (const Labels& labels : items) {
    for (const std::string& label : labels) ++items_with[label];
  }
  for (const auto& [label, frames] : frames_with) {
    const std::size_t owners = items_with[label];
    if (owners > 0 && (frames < matches.size() || (owners < items.size() && folders.contains(label)))) return label;
  }
  return std::nullopt;
}

}  // namespace

void require_common_frames(const Job& job, const std::vector<Item>& items) {
  Mistakes mistakes;
  for (const StageSpec& spec : job.stages) {
    for (const Parameter& parameter : spec.type->parameters) {
      if (parameter.type != Type::frames || !spec.settings.file(parameter.key)) continue;
      const fs::path pattern = FileName::of(spec.settings.text(parameter.key)).file;
      const std::vector<Match> matches = match_files("/", pattern);
      if (matches.empty() || matches[0].path == pattern) continue;
      // Only what lies below the pattern's last plain folder can tell one sample from another.
      const fs::path base = matches[0].path.substr(0, matches[0].path.size() - matches[0].relative.size());
      std::vector<Labels> labels;
      labels.reserve(items.size());
      for (const Item& item : items)
        labels.push_back(labels_of(
            FileName::of(item.path).file.lexically_normal().lexically_relative(base.lexically_normal()), false));
      if (const std::optional<std::string> label = tie_between(matches, labels)) {
        mistakes.add(spec.settings, parameter.key,
                     fmt::format("the pattern would give all items the same {0}, though some are those of '{1}'. Name "
                                 "each item's own with a template, such as {{dir}}/{0}_*.tif",
                                 parameter.key, *label));
      }
    }
  }
  mistakes.raise();
}

}  // namespace tomobatch
