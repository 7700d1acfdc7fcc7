#pragma once

#include "backend/device.hpp"

// Small steps that the algorithms and the stages share.

namespace tomobatch {

inline Slab copy_of(Device& device, const SlabView& slab) { return device.make_slab(slab.extent, slab.field()); }

/// A slab of `extent` whose first voxel is the source's at `corner` (column, line, slice).
inline Slab cut_from(Device& device, const SlabView& source, Extent extent, std::array<Index, 3> corner,
                     float outside = 0) {
  Slab slab = device.make_slab(extent);
  device.apply(slab, ops::Shifted{source, corner[0], corner[1], corner[2], outside});
  return slab;
}

inline Summary summary_of_all(std::span<const Summary> slices) {
  Summary all;
  for (const Summary& slice : slices) all.merge(slice);
  return all;
}

inline Summary summarize_all(Device& device, const SlabView& slab, Field mask = Field::uniform(1)) {
  return summary_of_all(device.summarize(slab, mask));
}

/// Of each slice, or of a single system as a whole.
inline std::vector<Summary> summarize_systems(Device& device, const SlabView& slab, Index systems) {
  return systems == 1 ? std::vector{summarize_all(device, slab)} : device.summarize(slab, Field::uniform(1));
}

/// Each system's value for each of its slices.
inline Buffer<float> upload_by_slice(Device& device, std::vector<float> of_systems, Extent extent) {
  of_systems.resize(extent.slices, float{of_systems[0]});
  return device.upload<float>(of_systems);
}

}  // namespace tomobatch
