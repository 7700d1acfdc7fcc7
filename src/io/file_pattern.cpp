#include "io/file_pattern.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <span>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

bool exists_as_typed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// Whether something is at the path, or may be, that cannot be looked at: behind a closed folder or a broken link.
bool is_out_of_reach(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error)) return false;
  return error || exists_as_typed(path);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// A name that exists as typed, such as "scan [1].nii", means itself.
bool is_literal(const fs::path& folder, const std::string& part) {
  return !has_wildcard(part) || exists_as_typed(folder / part);
}

/// The length of the * or of the run of ? and [...] that the pattern starts with.
std::size_t wildcard_length(std::string_view pattern) {
  if (pattern.starts_with('*')) return std::min(pattern.find_first_not_of('*'), pattern.size());
  if (!pattern.starts_with('?') && !pattern.starts_with('[')) return 0;
  const bool is_negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const std::size_t last = pattern[0] == '?' ? 0 : pattern.find(']', is_negated ? 3 : 2);
  if (last == std::string_view::npos) return 0;
  const std::string_view rest = pattern.substr(last + 1);
  return last + 1 + (rest.starts_with('*') ? 0 : wildcard_length(rest));
}

/// In a name that matches. Each takes as much as it can, from the left.
std::vector<std::string> wildcard_matches(std::string pattern, std::string name) {
  const auto fits = [](const std::string& own, const std::string& text) {
    return fnmatch(own.c_str(), text.c_str(), 0) == 0;
  };
  std::vector<std::string> found;
  while (!pattern.empty()) {
    const std::size_t length = wildcard_length(pattern);
    std::size_t taken = length == 0 ? 1 : name.size();
    const std::string own = pattern.substr(0, length > 0 ? length : pattern[0] == '\\' ? 2 : 1);
    pattern.erase(0, own.size());
    while (length > 0 && taken > 0 && !(fits(own, name.substr(0, taken)) && fits(pattern, name.substr(taken)))) --taken;
    if (length > 0) found.push_back(name.substr(0, taken));
    name.erase(0, taken);
  }
  return found;
}

using Wildcards = std::vector<std::vector<std::string>>;

/// `wildcards` has an entry for each part so far, and one for this part.
void collect(const fs::path& base, const fs::path& relative, std::span<const std::string> parts, Wildcards wildcards,
             std::map<std::string, Match>& found) {
  const fs::path here = relative.empty() ? base : base / relative;
  if (parts.empty()) {
    // A broken link counts, so that it fails by name and does not go missing in silence.
    if ((exists_as_typed(here) || is_out_of_reach(here)) && !is_folder(here)) {
      wildcards.pop_back();
      found.emplace(relative, Match{base / relative, relative, true, wildcards});
    }
    return;
  }
  const bool is_file_system_own = here.filename() == "lost+found";
  if (is_out_of_reach(here) || (is_folder(here) && is_out_of_reach(here / ".") && is_literal(here, parts[0]))) {
    if (!is_file_system_own) found.emplace(relative, Match{base / relative, relative, false});
    return;
  }
  if (!is_folder(here)) return;
  const auto go_on = [&](const fs::path& to, std::vector<std::string> matched) {
    Wildcards all = wildcards;
    all.back() = std::move(matched);
    all.emplace_back();
    collect(base, to, parts.subspan(1), std::move(all), found);
  };
  if (is_literal(here, parts[0])) return go_on(relative / parts[0], {});

  const bool any_depth = parts[0] == "**";
  const fs::path descended = wildcards.back().empty() ? "" : wildcards.back()[0];
  if (any_depth) go_on(relative, {descended});
  std::error_code error;
  for (fs::directory_iterator entry(here, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (fnmatch(parts[0].c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
    // As in a shell, ** enters a linked folder but goes no deeper there, so that a cycle ends.
    std::error_code ignored;
    if (any_depth && parts.size() > 1 && entry->is_symlink(ignored) && !entry->exists(ignored)) continue;
    const bool descend = any_depth && !entry->is_symlink(ignored) && entry->is_directory(ignored);
    if (descend) {
      wildcards.back() = {descended / name};
      collect(base, relative / name, parts, wildcards, found);
    } else {
      go_on(relative / name, any_depth ? std::vector<std::string>{descended / name} : wildcard_matches(parts[0], name));
    }
  }
  if (error && !is_file_system_own) throw JobError(here.string() + ": cannot list this folder: " + error.message());
}

}  // namespace

std::vector<Match> match_files(const fs::path& folder, const std::string& pattern) {
  const fs::path typed(pattern);
  const std::vector<std::string> all(typed.begin(), typed.end());
  std::span<const std::string> parts(all);
  fs::path base = folder;
  for (; parts.size() > 1 && is_literal(base, parts[0]); parts = parts.subspan(1)) base /= parts[0];

  if (std::error_code error; !fs::exists(base / ".", error) && error)
    throw JobError(base.string() + ": cannot search this folder: " + error.message());
  if (!is_folder(base)) return {};
  std::map<std::string, Match> found;
  collect(base, {}, parts, Wildcards(1), found);
  std::vector<Match> matches;
  matches.reserve(found.size());
  for (auto& [relative, match] : found) matches.push_back(std::move(match));
  return matches;
}

}  // namespace tomobatch
