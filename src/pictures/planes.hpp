#pragma once

#include "files/stored_array.hpp"

namespace tomobatch {

/// Values on a picture's square pixels, from the top line down.
struct Plane {
  Index width = 0;
  Index height = 0;
  Index channels = 1;  // more for colour
  std::vector<float> values;
};

/// One channel of one volume, or its whole pixels: their colour, or a complex value's magnitude.
struct Component {
  Index volume = 0;
  std::optional<Index> channel;
};

/// Cuts planes out of a stored image. It reads only what a picture shows.
class PlaneCutter {
 public:
  /// The steps of projections' angles have no length, and are drawn like those of the columns.
  PlaneCutter(StoredArray array, std::array<double, 3> spacing, Domain domain);

  const StoredArray& array() const { return reader_.array(); }
  /// The size of a pixel that shows every voxel, unless a plane across one of `axes` would then pass `most` pixels.
  double pixel_for(const std::vector<int>& axes, Index most) const;
  /// Across `axis`, with the lower of the other two to the right. j and the angles run down, and a volume's k up.
  Plane cut(int axis, Index index, Component component, double pixel);
  /// Those through the middle, with at most `most` pixels a side; only one if the image is flat.
  std::vector<Plane> middle_planes(Component component, Index most);

 private:
  ValueReader reader_;
  std::array<double, 3> spacing_;
  Domain domain_;
};

}  // namespace tomobatch
