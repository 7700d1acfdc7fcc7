#pragma once

#include "solvers/fbp_filter.hpp"

namespace tomobatch {

struct FbpSetup {
  Scan scan;
  Filter filter = Filter::ramp;
  int pad = 0;  // columns by which each view is continued before it is filtered
  Precision precision = Precision::float32;
  /// Where slices are coupled, halves need a bound on the whole scan's values, so that all its slabs round alike.
  std::optional<float> magnitude;

  bool operator==(const FbpSetup&) const = default;
};

struct PatchSize {
  Index views = 1;
  Index rows = 1;
};

/// Filtered back projection, which is FDK for a cone beam. A slice has the same bits in any slab.
class Fbp {
 public:
  Fbp(Device& device, FbpSetup setup);

  const FbpSetup& setup() const { return setup_; }

  /// Adds what the detector's `rows` give the grid's `slices`. Gaps in `measured` are bridged.
  void add(const SlabView& measured, Range rows, const SlabView& volume, Range slices) const;

  // Where slices are coupled, that goes patch by patch.
  std::vector<Patch> patches_for(Range slices, PatchSize size) const;
  std::span<const int> lines_of(const Patch& patch) const {
    return std::span(lines_).subspan(patch.views.first, patch.views.count);
  }
  void add(const Patch& patch, const SlabView& measured, const SlabView& volume, Range slices) const;

  static std::size_t kept_bytes(const FbpSetup& setup);
  static std::size_t working_bytes(const DeviceModel& model, const FbpSetup& setup, Index rows, Index slices);

 private:
  void add_stack(const Projector& projector, Range views, const SlabView& measured, const SlabView& volume) const;

  Device& device_;
  FbpSetup setup_;
  Scan widened_;
  FbpFilter filter_;
  std::vector<int> lines_;  // in the order of the views
  Buffer<int> device_lines_;
  std::vector<Range> view_runs_;
  std::vector<std::unique_ptr<Projector>> projectors_;  // one for each run
  // Or else:
  std::unique_ptr<PatchProjector> patch_projector_;
  float filtered_magnitude_ = 1;
};

/// Sizes the patches of an Fbp for some slices.
class FbpPatches {
 public:
  FbpPatches(const FbpSetup& setup, Index slices);

  /// The smallest of these rows that keep the bits.
  PatchSize least(Index rows) const;
  /// Larger ones would only take more memory.
  PatchSize usual(Index rows) const;
  /// That an Fbp takes for one.
  std::size_t working_bytes(PatchSize size) const;

 private:
  Index columns_;
  int pad_;
  Scan widened_;
  PatchNeeds needs_;
  Index slices_;
};

}  // namespace tomobatch
