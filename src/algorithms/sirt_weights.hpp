#pragma once

#include <vector>

#include "backend/device.hpp"

namespace tomobatch {

/// A ray that crosses less than this many voxels gets no weight; it would only magnify noise.
constexpr float kShortestRay = 0.01F;

/// SIRT's R = 1 / (A m) and, for each subset, C = relaxation m / (A' s). Each is one slice if all slices share it.
/// The solver's own projector makes them, so a slice gets the same bits whether it shares them or not.
class SirtWeights {
 public:
  /// s is 1 where `measured` is finite.
  SirtWeights(Device& device, const Projector& projector, const ProjectorSetup& setup, float relaxation,
              Field volume_mask, Field measured, Index slices);

  Field of_rays() const { return of_rays_.field(); }
  /// Valid until the next call: where each slice has its own, only one subset's are kept at a time.
  Field of_voxels(int subset);

  static std::size_t bytes(const ProjectorSetup& setup, Index ray_slices, Index voxel_slices);

 private:
  Device& device_;
  const Projector& projector_;
  const ProjectorSetup& setup_;
  float relaxation_;
  Field volume_mask_;
  Field measured_;
  Index voxel_slices_;
  Slab of_rays_;
  std::vector<Slab> of_voxels_;
};

}  // namespace tomobatch
