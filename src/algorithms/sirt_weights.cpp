#include "algorithms/sirt_weights.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

constexpr float kLeastVoxelSum = 1e-6F;  // in voxels
constexpr float kMaskMagnitude = 4;      // bounds a mask times a ray's gain

}  // namespace

SirtWeights::SirtWeights(Device& device, const Projector& projector, const ProjectorSetup& setup, float relaxation,
                         Field volume_mask, Field measured, Index slices)
    : device_(device),
      projector_(projector),
      setup_(setup),
      relaxation_(relaxation),
      volume_mask_(volume_mask),
      measured_(measured),
      voxel_slices_(volume_mask.differs_by_slice() || measured.differs_by_slice() ? slices : 1),
      of_rays_(device.make_slab(setup.scan.ray_extent(volume_mask.differs_by_slice() ? slices : 1), Field::uniform(0))),
      of_voxels_(setup.subsets) {
  {
    const auto projection = projector.open(std::vector(of_rays_.extent.slices, kMaskMagnitude));
    projection->load_volume(Field::uniform(1), volume_mask);
    for (int subset = 0; subset < setup.subsets; ++subset) projection->forward(subset, {.integrals = of_rays_.values});
  }
  device.apply(of_rays_, ops::Invert{1, kShortestRay * static_cast<float>(setup.scan.voxel_size), Field::uniform(1)});
  // Made now, their operands are gone before the solver opens its own.
  for (int subset = 0; subset < (voxel_slices_ == 1 ? setup.subsets : 1); ++subset) of_voxels(subset);
}

Field SirtWeights::of_voxels(int subset) {
  if (!of_voxels_[subset]) {
    if (voxel_slices_ > 1) std::ranges::generate(of_voxels_, [] { return Slab(); });
    Slab sums = device_.make_slab(setup_.scan.volume_extent(voxel_slices_), Field::uniform(0));
    const auto projection = projector_.open(std::vector(voxel_slices_, kMaskMagnitude));
    projection->load_rays(subset, Field::uniform(1), measured_);
    projection->backward(subset, {.volume = sums.values});
    device_.apply(sums,
                  ops::Invert{relaxation_, kLeastVoxelSum * static_cast<float>(setup_.scan.voxel_size), volume_mask_});
    of_voxels_[subset] = std::move(sums);
  }
  return of_voxels_[subset].field();
}

std::size_t SirtWeights::bytes(const ProjectorSetup& setup, Index ray_slices, Index voxel_slices) {
  return setup.scan.ray_extent(ray_slices).bytes() +
         setup.scan.volume_extent(std::max<Index>(voxel_slices, setup.subsets)).bytes();
}

}  // namespace tomobatch
