#include "plan/export_guard.hpp"

#include <fmt/format.h>

#include "plan/items.hpp"

namespace tomobatch {

void ExportGuard::add(const fs::path& path, Kind kind, std::size_t owner) {
  names_.push_back({std::hash<std::string>()(path.native()), kind, static_cast<std::uint32_t>(owner)});
}

void ExportGuard::add(const Export& files, const fs::path& folder, const fs::path& directory,
                      const std::string& owner) {
  for (Index file = 0, end = files.files_touched(); file < end; ++file)
    add(folder / files.path_of(file).filename(), Kind::file, owners_.size());
  for (fs::path above = folder; above != directory && is_below(directory, above); above = above.parent_path())
    add(above, Kind::folder, owners_.size());
  owners_.push_back(fmt::format("the export {} of {}", files.pattern().string(), owner));
}

std::optional<std::string> ExportGuard::clash_of(const Name& first, const Name& second) const {
  if (first.kind > Kind::folder) return std::nullopt;
  const std::string& own = owners_[first.owner];
  if (first.kind == Kind::folder) {
    if (second.kind != Kind::output) return std::nullopt;
    return own + " needs a folder with the name of another output. Rename it";
  }
  if (second.kind == Kind::input) return own + " would replace a file that the job reads. Choose another name";
  if (second.kind > Kind::input) return own + " would have the name of another output. Rename it";
  return fmt::format("{} and {} would collide. Give each its own name, with a template such as {{item}}", own,
                     owners_[second.owner]);
}

std::optional<std::string> ExportGuard::find_clash() {
  std::ranges::sort(names_, {}, &Name::order);
  for (std::size_t first = 0, other = 1; other < names_.size(); ++other) {
    if (names_[other].hash != names_[first].hash) {
      first = other;
    } else if (std::optional<std::string> clash = clash_of(names_[first], names_[other])) {
      return clash;
    }
  }
  return std::nullopt;
}

}  // namespace tomobatch
