#include "geometry/layout.hpp"

#include "geometry/regrid.hpp"

namespace tomobatch {

std::vector<Index> Layout::shape() const {
  const std::array<Index, 3> inner = result_axes().to_file(std::array{extent.columns, extent.lines, extent.slices});
  std::vector<Index> sizes(inner.begin(), inner.end());
  sizes.insert(sizes.end(), outer.begin(), outer.end());
  return sizes;
}

Layout Layout::selected(const Selection& selection) const {
  Layout part = *this;
  part.extent = {selection[0].count, selection[1].count, selection[2].count};
  part.original = std::make_shared<Layout>(as_made());
  const Selection in_result = result_axes().to_file(selection);
  for (int axis = 0; axis < 3; ++axis) {
    const Blocks before = part_kept()[axis];
    part.kept[axis] = {before.first + selection[axis].first * before.factor, before.factor * selection[axis].factor,
                       selection[axis].count};
    const auto factor = static_cast<double>(in_result[axis].factor);
    part.spacing[axis] *= factor;
    const auto follow = [&](Affine& own) {
      for (int row = 0; row < 3; ++row) {
        own[row][3] += own[row][axis] * (static_cast<double>(in_result[axis].first) + 0.5 * (factor - 1));
        own[row][axis] *= factor;
      }
    };
    follow(part.affine);
    if (part.space && part.space->qform) follow(*part.space->qform);
  }
  if (domain == Domain::volume && part.extent != extent)
    part.last_change = std::make_shared<GridChange>(GridChange{*this, Sampling::of(extent, selection), true});
  return part;
}

}  // namespace tomobatch
