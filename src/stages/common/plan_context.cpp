#include "stages/common/plan_context.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"
#include "stages/common/side_placement.hpp"

namespace tomobatch {
namespace {

constexpr int kLineAxis = 1;
constexpr int kSliceAxis = 2;

/// Gives the array these axes, and tells whether its sizes fit. `free_axis` may have size 1, or any if `any_size`.
bool fit(StoredArray& array, const Layout& layout, AxisOrder axes, int free_axis, bool any_size) {
  array.axes = axes;
  const int free = axes.to_slab(std::array{0, 1, 2})[free_axis];
  std::array<Index, 3> wanted =
      axes.to_file(std::array{layout.extent.columns, layout.extent.lines, layout.extent.slices});
  std::array<Index, 3> single = wanted;
  single[free] = 1;
  // A single frame or slice is often saved as a plain 2-D image, without the axis that it lacks.
  std::array<Index, 3> flat = single;
  std::rotate(flat.begin() + free, flat.begin() + free + 1, flat.end());
  if (any_size) wanted[free] = array.sizes[free];
  if (array.sizes != wanted && array.sizes == flat) {
    array.sizes = single;
    std::rotate(array.reversed.begin() + free, array.reversed.begin() + 2, array.reversed.end());
  }
  return (array.sizes == wanted || array.sizes == single) && (array.volumes == 1 || array.volumes == layout.volumes());
}

/// The file's array as it lies on the data: by the affines where they put it on the data's grid, and else by its shape.
std::optional<StoredArray> lay_on(const PlanContext& context, std::string_view key, const InputFile& file,
                                  const Layout& layout, int free_axis, bool any_size) {
  StoredArray array = file.array;
  std::optional<SidePlacement> placement = any_size ? std::nullopt : place_on_grid(file, layout, std::nullopt);
  if (!placement) placement = place_on_grid(file, layout, free_axis);
  if (placement && fit(array, layout, placement->axes, free_axis, any_size) && array.sizes == file.array.sizes) {
    array.reversed = placement->reversed;
    if (array.axes != layout.axes || array.reversed != file.array.reversed) {
      context.use.notes.push_back(fmt::format("{}.{} as axes {}, mirrored {:d}", context.settings.name(), key,
                                              fmt::join(array.axes.to_slab(std::array{0, 1, 2}), ""),
                                              fmt::join(array.reversed, "")));
    }
    return array;
  }
  array = file.array;
  if (!fit(array, layout, any_size ? file.axes.value_or(layout.axes) : layout.axes, free_axis, any_size))
    return std::nullopt;
  if (is_real(file.affine, file.space) && is_real(layout.affine, layout.space)) {
    context.warnings.push_back(
        fmt::format("{}: the affine of {} puts it on another grid than the data's, so it is matched by its shape alone",
                    context.settings.place(key), file.path.string()));
  }
  return array;
}

std::string shape_in_file(const Layout& layout, std::optional<int> single_axis = {}) {
  std::array<Index, 3> sizes =
      layout.axes.to_file(std::array{layout.extent.columns, layout.extent.lines, layout.extent.slices});
  if (single_axis) sizes[*single_axis] = 1;
  return fmt::to_string(fmt::join(sizes, " x "));
}

/// The changes of grid from `earlier` to `layout`, in their order; all if there is no `earlier`. None unless reorient
/// or resample is among them.
std::vector<const GridChange*> changes_to(const Layout& layout, const Layout* earlier = nullptr) {
  const GridChange* const start = earlier != nullptr ? earlier->last_change.get() : nullptr;
  std::vector<const GridChange*> changes;
  for (const GridChange* change = layout.last_change.get(); change != start;
       change = change->before.last_change.get()) {
    if (change == nullptr) return {};
    changes.insert(changes.begin(), change);
  }
  if (std::ranges::all_of(changes, &GridChange::is_selection)) changes.clear();
  return changes;
}

/// Whether a file belongs to the grid that the data started on, and not to its present one.
bool is_on_first_grid(const InputFile& file, const Layout& first, const Layout& present) {
  const auto is_placed = [&](const Layout& grid) {
    return place_on_grid(file, grid, std::nullopt) ||
           (std::ranges::count(file.array.sizes, 1) > 0 && place_on_grid(file, grid, kSliceAxis));
  };
  const auto has_shape = [&](const Layout& grid) {
    StoredArray array = file.array;
    return fit(array, grid, grid.axes, kSliceAxis, false);
  };
  return is_placed(first) || (!is_placed(present) && has_shape(first));
}

}  // namespace

SideKey side_key(const Settings& settings, std::string_view key) {
  if (key == "map") return {settings.text(key), Role::map};
  const bool has_role = settings.parameter(key).type == Type::frames;
  return {settings.text(key), !has_role ? Role::data : key == name_of(Role::darks) ? Role::darks : Role::flats};
}

void InputUse::take(const InputFile& item, const std::string& companion, std::vector<std::string>& warnings) {
  const auto found = item.companions.find(companion);
  if (found == item.companions.end()) return;
  if (!found->second.problem.empty()) throw ItemError(found->second.problem);
  if (companions.insert(companion).second && !found->second.doubt.empty()) warnings.push_back(found->second.doubt);
}

void PlanContext::mismatch(std::string_view key, const std::string& message) const {
  throw MismatchError(fmt::format("{}: {}", settings.place(key), message));
}

SideFile PlanContext::side_file(std::string_view key, const Layout& layout, bool follows_output) const {
  if (has_masked_rays && key == "sinogram_mask") return std::nullopt;
  const auto following = [&](Side side, const std::vector<const GridChange*>& changes) {
    for (const GridChange* change : changes) side.take(*change, key.ends_with("mask"));
    return side;
  };
  const std::optional<fs::path> path = settings.file(key);
  if (!path && settings.parameter(key).takes_saved && saved.contains(settings.text(key))) {
    const Layout& image = saved.at(settings.text(key));
    const std::vector<const GridChange*> changes = changes_to(layout, &image);
    const Layout& grid = changes.empty() ? layout : changes[0]->before;
    if (image.shape() == grid.shape() && image.domain == grid.domain)
      return following({StoredArray::for_result(image, {}, 0), settings.text(key), follows_output}, changes);
    mismatch(key, fmt::format("'{}' has the shape {}, but the data has {}", settings.text(key),
                              fmt::join(image.shape(), " x "), fmt::join(layout.shape(), " x ")));
  }
  if (!path) return std::nullopt;
  const InputFile& file = file_at(key);
  if (file.array.pixel != Pixel::scalar && file.array.pixel != layout.pixel)
    mismatch(key, fmt::format("{} is {}, and the data is not", path->string(), name_of(file.array.pixel)));
  const std::vector<const GridChange*> changes = changes_to(layout);
  if (!changes.empty() && is_on_first_grid(file, changes[0]->before, layout)) {
    if (const std::optional<StoredArray> array = lay_on(*this, key, file, changes[0]->before, kSliceAxis, false)) {
      use.notes.push_back(fmt::format("{}.{} on the first grid", settings.name(), key));
      return following({*array, "", follows_output}, changes);
    }
  }
  if (const std::optional<StoredArray> array = lay_on(*this, key, file, layout, kSliceAxis, false))
    return Side{*array, "", follows_output};
  mismatch(key,
           fmt::format("{} has the shape {}, but the data needs {} or {}{}", path->string(),
                       fmt::join(file.shape, " x "), shape_in_file(layout), shape_in_file(layout, layout.axes.slice),
                       changes.empty() ? "" : ", or the input's " + shape_in_file(changes[0]->before)));
}

SideFile PlanContext::frames(std::string_view key, const std::optional<StoredArray>& own) const {
  if (settings.optional_number(key)) return std::nullopt;
  const std::optional<fs::path> path = settings.file(key);
  if (!path) use.take(item, std::string(key), warnings);
  if (!path && !own) return std::nullopt;
  const InputFile file =
      path ? file_at(key) : InputFile{.path = item.path, .array = *own, .axes = own->axes, .states_flips = true};
  const auto lay_on_frames = [&](const Layout& layout) {
    std::optional<StoredArray> array =
        file.array.pixel == Pixel::scalar ? lay_on(*this, key, file, layout, kLineAxis, true) : std::nullopt;
    // Frames that say nothing of flips come from the same camera as the input's.
    if (array && !file.states_flips && item.states_flips)
      array->reversed = array->axes.to_file(item.array.axes.to_slab(item.array.reversed));
    return array;
  };
  if (const std::optional<StoredArray> array = lay_on_frames(input.as_made())) {
    const auto [columns, lines, rows] = input.part_kept();
    return Side{.array = array->box({{columns.covered(), {0, array->extent().lines}, rows.covered()}}),
                .thickness = rows.factor};
  }
  if (const std::optional<StoredArray> array = lay_on_frames(input)) return Side{*array};
  mismatch(key, fmt::format("{} has the shape {}, but the data needs {} or another number of such frames",
                            file.path.string(), fmt::join(file.array.sizes, " x "),
                            shape_in_file(input.as_made(), input.axes.line)));
}

}  // namespace tomobatch
