#pragma once

#include <optional>

#include "partition/cut.hpp"
#include "partition/storage.hpp"

namespace tomobatch {

/// What a solve holds.
struct SplitDemand {
  ProjectorSetup setup;
  int supersampling = 1;
  int volumes = 1;
  int scans = 1;
  int projections = 1;         // that are open at once
  int volumes_at_once = 2;     // in any one call of the operator
  std::size_t kept_bytes = 0;  // on the device beside the arrays
  /// What the caller needs on the device while the operator is idle, to fill the arrays and to write the result.
  std::size_t idle_bytes = 0;
  Index most_slices = 0;  // in a slab; 0 for no limit

  // Of a parallel or fan beam:
  Index planar_slices = 0;
  decltype(DeviceModel::projector_bytes) projector_bytes = nullptr;

  Index slices() const { return setup.scan.couples_slices() ? setup.scan.nz : planar_slices; }
};

/// How a system goes through the devices of a team. A *slab* of slices stays on the device while patches pass by.
/// In parallel and fan beam it has one patch, of its own rows.
struct SplitPlan {
  int ranks = 1;
  Index slab_slices = 1;
  Index part_slices = 1;  // in a part of a volume
  Index patch_views = 1;
  Index patch_rows = 1;
  std::size_t ring_bytes = 0;
  std::size_t working_bytes = 0;  // of the device, which no array takes
  Memory for_arrays;

  // Of the rank that has the most:
  std::size_t array_bytes = 0;
  std::size_t file_bytes = 0;    // of those, what no memory has room for
  std::size_t shared_bytes = 0;  // that it sends and receives in an iteration

  /// A back projection wastes nothing at a slab's edges. So it sums in one half of the room while the other's slices
  /// travel.
  Index back_slices() const;
  bool is_on_device() const { return array_bytes <= for_arrays.device; }
};

/// The least device memory that any plan takes.
std::size_t least_split_bytes(const SplitDemand& demand);

/// Keeps the arrays on the device if that leaves room to work in, else in host memory too, and else also in a file.
/// Gives nothing for too little device memory, or more ranks than slices.
std::optional<SplitPlan> plan_split(const SplitDemand& demand, Memory memory, int ranks);

/// The floats of a projection's room for one patch with the finer rays of `supersampling`, of which it has two.
Index patch_room_size(const Scan& scan, int supersampling, Index views, Index rows);

}  // namespace tomobatch
