#pragma once

#include "plan/item_plan.hpp"
#include "stages/common/splittable.hpp"

namespace tomobatch {

/// Device memory that one task holds in each of its phases.
struct Footprint {
  std::size_t loaded = 0;
  std::size_t peak = 0;  // while it is computed
  std::size_t output = 0;

  /// While it is computed, the next is loaded and the last is written.
  std::size_t overlapped() const { return loaded + peak + output; }
};

/// For `groups` groups that each make `slices` slices in the pass.
Footprint footprint_of(const ItemPlan& plan, const DeviceModel& model, const Pass& pass, Index slices, Index groups);

struct Budget {
  std::size_t bytes = 0;       // on the device, for each rank
  std::string origin;          // "resources.gpu_memory", or what else set it
  std::size_t host_bytes = 0;  // beside a GPU
};

/// For the pass's overlapping stage.
SplitLimits split_limits(const ItemPlan& plan, const Pass& pass, const DeviceModel& model, const Budget& budget,
                         Index most_slices);

/// The most slices to put in one task: enough to keep the device busy, and no more than fit. 0 if one does not fit.
Index slab_limit(const ItemPlan& plan, const Pass& pass, const DeviceModel& model, std::size_t budget);
/// The same in whole groups, which go through all passes at once.
Index whole_limit(const ItemPlan& plan, const DeviceModel& model, std::size_t budget);
/// The most slices that such a group has at any stage.
Index widest_slab(const ItemPlan& plan);

/// Slabs are not cut below this to give more ranks a share; it would cost more than it gains.
Index smallest_useful_slab(const ItemPlan& plan, const Pass& pass);

}  // namespace tomobatch
