#pragma once

#include "backend/device.hpp"
#include "backend/layer_kernels.hpp"

namespace tomobatch::layers {

/// The floats that a Sweep works in. They grow with the slices and the views.
class Room {
 public:
  Room(const Scan& scan, const std::vector<LayerPlan>& plans);

  Index for_strip(Index slices) const { return copied_cells_ * slices + kSlack; }
  /// More would let more groups share a launch, and a pass over the strip.
  Index for_layers(Index slices, Index views) const;
  Index in_all(Index slices, Index views) const { return for_strip(slices) + for_layers(slices, views); }

 private:
  Index cells_;
  Index columns_;
  Index rows_;
  Index subsets_;
  Index strip_cells_ = 0;
  Index copied_cells_ = 0;
  Index most_groups_ = 0;
  Index largest_group_ = 0;
  Index extra_layers_ = 0;  // over the slices
};

/// `views` are the plan's, on the host or on the device.
Gains gains_of(const ProjectorSetup& setup, const LayerPlan& plan, const LayerView* views);

/// One subset's plan, with its tables on the device.
struct SubsetTables {
  SubsetTables(Device& device, LayerPlan own_plan, int own_subset);

  int subset;
  LayerPlan plan;
  Buffer<LayerView> views;
  Buffer<ViewGroup> groups;
  Buffer<int> lines;
};

/// One projection between a box of the volume and some rays, strip after strip and batch after batch.
class Sweep {
 public:
  /// `scale` and `interpolates` are as in a Batch.
  Sweep(Device& device, const Kernels& kernels, const Scan& scan, const SubsetTables& tables, const Room& room,
        const VoxelBox& box, const Rays& rays, float scale, bool interpolates);

  /// Adds to the rays. A box that is cut along x or y must hold whole strips, and serves the views along that axis.
  void forward(Field volume, Field mask) const;
  /// A step that only adds gives the bits of one call in several, if those bring whole groups in order.
  void backward(const VoxelStep& step) const;

 private:
  /// The groups along one axis that have any of the rays.
  Span groups_along(bool along_y) const;
  /// Thin ones are copied several at a time, or a copy along x would use little of each page of memory.
  std::vector<StripVoxels> copies_along(bool along_y) const;
  BoxPlaces places_along(bool along_y) const;
  Span views_of(Span groups) const;
  /// Those that join the strip's slices to the rays' rows.
  Interval<int> layers_of(const Strip& strip, int group) const;
  std::vector<Batch> batches_of(const StripVoxels& voxels, bool is_forward) const;
  std::vector<StripVoxels> strips_in(const StripVoxels& copy) const;
  void backward_through(const StripVoxels& copy, const VoxelStep& step) const;

  Device& device_;
  const Kernels& kernels_;
  const Scan& scan_;
  const LayerPlan& plan_;
  VoxelBox box_;
  Index layer_floats_;
  Buffer<float> strip_;
  Buffer<float> layers_;
  Batch common_;
};

}  // namespace tomobatch::layers
