#pragma once

#include "backend/layer_sweep.hpp"
#include "solvers/fbp.hpp"

namespace tomobatch {

/// The transpose of an Fbp, and so its gradient. It is always in float32.
class FbpTranspose {
 public:
  FbpTranspose(Device& device, FbpSetup setup);

  const FbpSetup& setup() const { return setup_; }
  /// Of any number of slices, or of a cone's whole volume.
  void apply(const SlabView& volume, const SlabView& scan) const;

 private:
  // Each gives the filtered lines.
  void spread_slices(const SlabView& volume, const SlabView& lines) const;
  void spread_layers(const SlabView& volume, const SlabView& lines) const;
  void spread_strip(const SlabView& volume, const layers::Strip& strip, const ViewGroup& group,
                    const SlabView& rays) const;

  Device& device_;
  FbpSetup setup_;
  ProjectorSetup back_projector_;
  FbpFilter::Transposed filter_;
  Buffer<View> views_;  // by line, or in the order of the layers
  std::optional<layers::SubsetTables> layers_;
  Buffer<ConeView> cone_views_;  // of a cone without layers
};

}  // namespace tomobatch
