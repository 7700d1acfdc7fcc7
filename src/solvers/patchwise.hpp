#pragma once

#include <functional>
#include <optional>

#include "solvers/fbp.hpp"

// One projection of a system whose input does not fit the device. The input is read in boxes, each while the last is
// projected, and the sums go on from box to box. On a circular orbit they have the bits of a projection at once.

namespace tomobatch {

/// These are called on another thread.
using RayReader = std::function<Slab(std::span<const int> lines, Range rows)>;
using VoxelReader = std::function<Slab(const VoxelBox& box)>;

/// A reader may take this many times the size of what it returns.
constexpr int kReadingFactor = 5;

/// Sizes the patches of add_fbp_in_patches for some slices.
class ReadPatches : public FbpPatches {
 public:
  ReadPatches(const FbpSetup& setup, Index slices)
      : FbpPatches(setup, slices), columns_(setup.scan.columns), kept_bytes_(Fbp::kept_bytes(setup)) {}

  /// The largest that work in `most_bytes`. Those below `least` change the bits.
  std::optional<PatchSize> largest(Index rows, bool may_change_bits, std::size_t most_bytes) const;
  std::size_t bytes(PatchSize size) const;

 private:
  Index columns_;
  std::size_t kept_bytes_;
};

void add_fbp_in_patches(Device& device, const FbpSetup& setup, const RayReader& read, PatchSize size,
                        const SlabView& volume, Range slices);

/// Whether the volume can be cut so that project_in_boxes keeps what it promises.
bool can_project_in_boxes(const Scan& scan);
/// With boxes of this many planes or slices, for the `slices` that its rows see.
std::size_t projection_box_bytes(const Scan& scan, Index slices, Index thickness);

/// `magnitude` is as for Projector::open.
void project_in_boxes(Device& device, const ProjectorSetup& setup, float magnitude, const VoxelReader& read,
                      Index thickness, const SlabView& rays, Range rows);

}  // namespace tomobatch
