#include "stages/stage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace tomobatch {
namespace {

/// The file as an array with the data's axes, if its sizes fit. `free_axis` may have size 1, or any if `any_size`.
SideFile fit_file(const StageContext& context, std::string_view key, const Layout& layout, int free_axis,
                  bool any_size) {
  const std::optional<fs::path> path = context.settings.file(key);
  if (!path) return std::nullopt;
  const NiftiFile& file = context.files.at(*path);
  StoredArray array = file.array;
  array.axes = layout.axes;
  std::array<Index, 3> wanted{};
  wanted[layout.axes.column] = layout.extent.columns;
  wanted[layout.axes.line] = layout.extent.lines;
  wanted[layout.axes.slice] = layout.extent.slices;
  std::array<Index, 3> single = wanted;
  single[free_axis] = 1;

  // A single frame or slice is often saved as a plain 2-D image, without the axis that it lacks.
  std::array<Index, 3> flat = single;
  std::rotate(flat.begin() + free_axis, flat.begin() + free_axis + 1, flat.end());
  if (any_size) wanted[free_axis] = array.sizes[free_axis];
  if (array.sizes != wanted && array.sizes == flat) array.sizes = single;
  if ((array.sizes == wanted || array.sizes == single) && (array.volumes == 1 || array.volumes == layout.volumes()))
    return array;
  throw MismatchError(
      fmt::format("{}: {} has the shape {}, but the data needs {} or {}", context.settings.place(key), path->string(),
                  fmt::join(file.shape, " x "), fmt::join(wanted, " x "),
                  any_size ? "another number of such frames" : fmt::to_string(fmt::join(single, " x "))));
}

}  // namespace

void Tally::merge(const Tally& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  counts.resize(std::max(counts.size(), other.counts.size()));
  std::transform(other.counts.begin(), other.counts.end(), counts.begin(), counts.begin(), std::plus());
}

SideFile StageContext::side_file(std::string_view key, const Layout& layout) const {
  return fit_file(*this, key, layout, layout.axes.slice, false);
}

SideFile StageContext::frames(std::string_view key) const { return fit_file(*this, key, input, input.axes.line, true); }

}  // namespace tomobatch
