#include "io/stored_map.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_input.hpp"
#include "io/yaml.hpp"

namespace tomobatch {
namespace {

/// Of the stage whose tables are in the group: `equalize_N` is the Nth, and `equalize` the last.
std::string method_behind(const h5::Document& file, const fs::path& group) {
  std::vector<std::string> methods;
  try {
    Value job = parse_yaml(file.text(file.object(group.parent_path()), "job"), file.path());
    for (Value& stage : job["pipeline"].children) {
      if (stage.find("equalize") != nullptr) methods.push_back(stage["equalize"]["method"].text);
    }
  } catch (const JobError& error) {
    refuse_file(file.path(), fmt::format("the job that it stores is damaged: {}", error.what()));
  }
  for (std::size_t place = 0; place < methods.size(); ++place) {
    if (group.filename() == (place + 1 == methods.size() ? "equalize" : fmt::format("equalize_{}", place + 1)))
      return methods[place];
  }
  refuse_file(file.path(), fmt::format("its job does not say how {} was made", group.string()));
}

/// The line that the table has for each of its volumes or slices.
std::vector<double> only_line(const h5::Document& file, const fs::path& table) {
  if (!file.has(table)) refuse_file(file.path(), fmt::format("it lacks {}", table.string()));
  const h5::Handle dataset = file.object(table);
  const std::vector<hsize_t> sizes = file.sizes_of(dataset);
  std::vector<double> first = file.line_of(dataset);
  if (!std::ranges::all_of(first, [](double value) { return std::isfinite(value); }) || !std::ranges::is_sorted(first))
    refuse_file(file.path(), fmt::format("{} is damaged: its values do not rise", table.string()));
  std::vector<hsize_t> place(sizes.size());
  for (std::size_t axis = 0; axis + 1 < sizes.size();) {
    if (++place[axis] == sizes[axis]) {
      place[axis++] = 0;
      continue;
    }
    axis = 0;
    if (file.line_of(dataset, place) != first)
      refuse_file(file.path(), "it has a map for each of its volumes or slices. Learn one for all with 'scope: batch'");
  }
  return first;
}

}  // namespace

StoredMap read_stored_map(const fs::path& path, const std::string& inner) {
  if (!is_hdf5(path))
    refuse_file(path, "it is not a result. Name the .h5 file of any item of the job that learnt the map");
  const h5::Document file(path, h5::Document::Mode::read);
  fs::path group = (fs::path("/") / inner / "equalize").lexically_normal();
  if (!file.has(group, H5I_GROUP)) group = group.parent_path();
  if (!group.filename().string().starts_with("equalize") || !file.has(group, H5I_GROUP))
    refuse_file(path, "it holds no map. Name the result of an item that went through equalize");
  StoredMap map{method_behind(file, group)};
  if (map.method == "adaptive")
    refuse_file(path, "adaptive has a map for each tile of one volume, which serves no other");
  if (map.method == "landmarks") {
    map.levels = only_line(file, group / "standard");
    return map;
  }
  map.edges = only_line(file, group / "edges");
  map.levels = only_line(file, group / "map");
  if (map.levels.size() < 2 || map.edges.size() != map.levels.size() + 1 || map.edges.front() == map.edges.back())
    refuse_file(path, "its map is damaged: the edges do not fit it");
  return map;
}

}  // namespace tomobatch
