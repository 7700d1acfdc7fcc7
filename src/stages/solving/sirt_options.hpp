#pragma once

#include "stages/solving/reconstruction.hpp"

namespace tomobatch {

enum SirtSide { kVolumeMask, kSinogramMask, kMin, kMax, kInitial, kSirtSides };
constexpr std::array<const char*, kSirtSides> kSirtSideKeys{"volume_mask", "sinogram_mask", "min", "max", "initial"};

/// Also if the side has one slice, where `several` pieces are joined.
inline bool differs_by_slice(const SideFile& side, bool several = false) {
  return side && (several || side->extent().slices > 1);
}

struct SirtInputs {
  Slab measured;
  std::array<Slab, kSirtSides> sides;
  Slab volume;
};

Parameter volume_mask_parameter();
Parameter sinogram_mask_parameter();
Parameter initial_parameter();
void check_bounds(const Settings& settings, Mistakes& mistakes);

/// The settings of a sirt or tv stage, and the way from its inputs to a solve. Scans are given without their padding.
class SirtOptions {
 public:
  /// `setup` has no scan yet.
  SirtOptions(const PlanContext& context, const Scan& scan, SirtSetup setup);

  /// By SirtSide.
  static std::vector<SideFile> sides_of(const PlanContext& context, const Layout& output);

  int iterations() const { return setup_.iterations; }
  const Padding& padding() const { return padding_; }
  SirtSetup setup_for(const Scan& scan) const;
  /// Nothing unless the solve starts from it.
  std::optional<FbpSetup> fbp_for(const Scan& scan) const;
  /// What a side stands for where there is none: without a file, and in the padding.
  float fallback(SirtSide side) const;
  /// Widens a side of the volume to the padded grid, as `slices` slices that start at its own slice `first`.
  Slab widen(Device& device, SirtSide side, Slab slab, Index first, Index slices) const;

  /// Widens the sides, and makes the volume to start from.
  void lay_out(RunContext& context, const Scan& scan, SirtInputs& inputs, bool resumes) const;
  /// Adds a solve to the rank's figures. The rank has had `share` of its work.
  void account(RunContext& context, const Scan& scan, const SolveReport& report, int earlier_iterations, double share,
               double seconds) const;

  /// What the start leaves in the RunContext.
  std::size_t starting_kept_bytes(const Scan& scan) const;
  /// The most beside the measurements and the sides, if the solver itself takes `solving`.
  std::size_t laid_out_bytes(const DeviceModel& model, const Scan& scan, const std::vector<SideFile>& sides,
                             Index systems, bool several, std::size_t solving) const;

 private:
  SirtSetup setup_;  // without its scan
  Padding padding_;
  float min_;
  float max_;
  bool starts_from_fbp_;
};

}  // namespace tomobatch
