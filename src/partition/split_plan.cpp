#include "partition/split_plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/search.hpp"

namespace tomobatch {
namespace {

constexpr Index kKernelSlices = 128;  // that a block of the GPU's kernels takes
constexpr Index kThickSlab = 1024;    // a forward projection wastes at most an eighth on its edges
constexpr Index kUsefulSlab = 256;
constexpr Index kThinSlab = 8;  // below this, a file is the quicker way
constexpr std::size_t kLargestPatch = std::size_t{1} << 30;
constexpr int kScansAtOnce = 4;

/// Given its array_bytes, and the whole of a rank's memory.
void find_room(SplitPlan& plan, const Scan& scan, Memory memory) {
  plan.for_arrays = {memory.device - plan.working_bytes, memory.host};
  if (plan.is_on_device()) return;
  // A part goes whole to one place, which can leave nearly as much unused there.
  const std::size_t part = std::max(Extent{scan.columns, plan.patch_views, plan.patch_rows}.bytes(),
                                    scan.volume_extent(1).with_slices(plan.part_slices).bytes());
  const std::size_t usable = plan.for_arrays.device - std::min(part, plan.for_arrays.device) + memory.host;
  if (plan.array_bytes > usable) plan.file_bytes = plan.array_bytes - usable + part;
}

/// Finds the sizes of slabs and patches for one demand and team.
class Sizer {
 public:
  Sizer(const SplitDemand& demand, int ranks)
      : demand_(demand),
        scan_(demand.setup.scan),
        needs_(supersampled(scan_, demand.supersampling), demand.setup.subsets),
        ranks_(ranks),
        own_slices_(ceil_div<Index>(scan_.nz, ranks)) {}

  Index thickest_slab() const {
    return std::min({own_slices_, kThickSlab, demand_.most_slices > 0 ? demand_.most_slices : kThickSlab});
  }

  SplitPlan with_sizes(Index slab, Index views, Index rows) const {
    SplitPlan plan{ranks_, slab, 1, views, rows};
    const std::size_t patch = Extent{scan_.columns, views, rows}.bytes();
    const std::size_t slice = scan_.volume_extent(1).with_slices(1).bytes();
    plan.part_slices = std::clamp<Index>(static_cast<Index>(patch / slice), 1, slab);
    plan.ring_bytes = std::max({3 * patch, kScansAtOnce * patch / rows, demand_.volumes_at_once * slice});
    const Index rooms = volume_operand_size(VoxelBox::of_slices(scan_, {0, slab})) +
                        2 * patch_room_size(scan_, demand_.supersampling, views, rows) +
                        needs_.working_size(slab, views);
    const std::size_t summaries = 4 * sizeof(Summary) * std::max(rows, slab) + plan.ring_bytes / 1024;
    plan.working_bytes = std::max(rooms * sizeof(float) + plan.ring_bytes + summaries, demand_.idle_bytes);
    return plan;
  }

  /// A thick slab saves work at its edges, and a large patch saves passes over the slab. They get half the bytes each,
  /// and then what the other leaves.
  std::optional<SplitPlan> within(std::size_t bytes) const {
    const auto fits = [&](Index slab, Index views, Index rows) {
      return with_sizes(slab, views, rows).working_bytes <= bytes;
    };
    if (!fits(1, 1, 1)) return std::nullopt;
    const auto thickest = [&](auto allows) {
      const Index most = largest_allowed(thickest_slab(), allows);
      const Index step = most >= kKernelSlices ? kKernelSlices : 1;
      const Index slabs = ceil_div(own_slices_, most == own_slices_ ? most : most / step * step);
      return std::min(most, round_up(ceil_div(own_slices_, slabs), step));
    };
    Index slab = thickest([&](Index slices) {
      return fits(slices, 1, 1) && scan_.volume_extent(1).with_slices(slices).bytes() <= bytes / 20 * 11;
    });
    const Index rows = largest_allowed(scan_.rows, [&](Index count) { return fits(slab, 1, count); });
    Index views =
        rows < scan_.rows ? 1 : largest_allowed(most_views(slab), [&](Index count) { return fits(slab, count, rows); });
    views = ceil_div(subset_views(), ceil_div(subset_views(), views));
    slab = std::max(slab, thickest([&](Index slices) { return fits(slices, views, rows); }));
    return with_sizes(slab, views, rows);
  }

  /// Fills in what the arrays take, given the whole of a rank's memory.
  void place_arrays(SplitPlan& plan, Memory memory) const {
    const Cut cut(demand_.setup, ranks_, plan.patch_views, plan.patch_rows);
    for (int rank = 0; rank < ranks_; ++rank) {
      const std::vector<Index> held = cut.held_sizes(rank);
      std::size_t bytes = demand_.volumes * scan_.volume_extent(1).with_slices(cut.slices_of(rank).count).bytes() +
                          demand_.projections * std::reduce(held.begin(), held.end()) * sizeof(float);
      std::size_t shared = 0;
      for (const SharedPatch& patch : cut.patches()) {
        bytes += demand_.scans * patch.extent(scan_.columns, patch.owned[rank]).bytes();
        Index rows = patch.touched[rank].count - 2 * overlap(patch.touched[rank], patch.owned[rank]).count;
        for (const Range other : patch.touched) rows += overlap(other, patch.owned[rank]).count;
        shared += 2 * patch.extent(scan_.columns, {0, rows}).bytes();
      }
      plan.array_bytes = std::max(plan.array_bytes, bytes);
      plan.shared_bytes = std::max(plan.shared_bytes, shared);
    }
    find_room(plan, scan_, memory);
  }

 private:
  Index subset_views() const { return ceil_div<Index>(std::ssize(scan_.angles), demand_.setup.subsets); }

  /// Several patches let copies and messages overlap the kernels. Off a circle, short ones also let a slab pass over
  /// the views that do not see it.
  Index most_views(Index slab) const {
    constexpr Index kFewViews = 16;
    const Index patches = 6 * (scan_.poses.empty() ? 1 : ceil_div<Index>(scan_.nz, slab));
    const auto by_bytes = static_cast<Index>(kLargestPatch / Extent{scan_.columns, 1, scan_.rows}.bytes());
    return std::max<Index>(
        1, std::min({subset_views(), by_bytes, std::max(kFewViews, ceil_div(subset_views(), patches))}));
  }

  const SplitDemand& demand_;
  const Scan& scan_;
  PatchNeeds needs_;
  int ranks_;
  Index own_slices_;
};

std::size_t fixed_bytes(const SplitDemand& demand) {
  return demand.kept_bytes + (demand.setup.scan.couples_slices() ? patch_table_bytes(demand.setup.scan) : 0);
}

/// In parallel and fan beam, where a slab is a part of each array. If it `streams`, it has a ring.
SplitPlan slicewise_plan(const SplitDemand& demand, int ranks, Index slab, bool streams) {
  constexpr int kSlabsUnderWay = 3;
  constexpr int kToRead = 6;  // times the rays, with their mask
  const Scan& scan = demand.setup.scan;
  const std::size_t slice = scan.volume_extent(1).bytes();
  const std::size_t row = scan.ray_extent(1).bytes();
  SplitPlan plan{ranks, slab, slab, std::ssize(scan.angles), slab};
  if (streams) plan.ring_bytes = std::max(kSlabsUnderWay * slab * (2 * slice + row), demand.volumes_at_once * slice);
  const std::size_t summaries = slab * (4 * sizeof(Summary) + std::max(slice, row) / 1024);
  plan.working_bytes = std::max({demand.projector_bytes(demand.setup, slab) + plan.ring_bytes + summaries,
                                 kToRead * slab * row, demand.idle_bytes});
  plan.array_bytes = ceil_div<Index>(demand.slices(), ranks) * (demand.volumes * slice + demand.scans * row);
  plan.shared_bytes = ranks > 1 ? 4 * slice : 0;
  return plan;
}

SplitPlan plan_slicewise(const SplitDemand& demand, Memory memory, int ranks) {
  const Index own = ceil_div<Index>(demand.slices(), ranks);
  const Index thickest = std::min({own, kKernelSlices, demand.most_slices > 0 ? demand.most_slices : own});
  for (const bool streams : {false, true}) {
    for (Index slab = thickest; slab >= std::min(thickest, streams ? kThinSlab : 2 * kThinSlab); slab /= 2) {
      SplitPlan plan = slicewise_plan(demand, ranks, slab, streams);
      if (plan.working_bytes > memory.device) continue;
      find_room(plan, demand.setup.scan, memory);
      if (streams ? plan.file_bytes == 0 : plan.is_on_device()) return plan;
    }
  }
  const Index slab = largest_allowed(thickest, [&](Index slices) {
    return slicewise_plan(demand, ranks, slices, true).working_bytes <= memory.device;
  });
  SplitPlan plan = slicewise_plan(demand, ranks, static_cast<Index>(std::bit_floor<std::size_t>(slab)), true);
  find_room(plan, demand.setup.scan, memory);
  return plan;
}

}  // namespace

Index SplitPlan::back_slices() const {
  return is_on_device() || slab_slices < 2 * kKernelSlices ? slab_slices
                                                           : slab_slices / 2 / kKernelSlices * kKernelSlices;
}

Index patch_room_size(const Scan& scan, int supersampling, Index views, Index rows) {
  return ray_operand_size({Index{scan.columns} * supersampling, views, rows});
}

std::size_t least_split_bytes(const SplitDemand& demand) {
  const bool is_cone = demand.setup.scan.couples_slices();
  const SplitPlan least = is_cone ? Sizer(demand, 1).with_sizes(1, 1, 1) : slicewise_plan(demand, 1, 1, true);
  return fixed_bytes(demand) + least.working_bytes;
}

std::optional<SplitPlan> plan_split(const SplitDemand& demand, Memory memory, int ranks) {
  if (memory.device < least_split_bytes(demand) || ranks > demand.slices()) return std::nullopt;
  memory.device -= fixed_bytes(demand);
  if (!demand.setup.scan.couples_slices()) return plan_slicewise(demand, memory, ranks);
  const Sizer sizer(demand, ranks);
  SplitPlan roomy = sizer.within(memory.device).value();
  sizer.place_arrays(roomy, memory);
  if (roomy.is_on_device()) return roomy;

  // Less room to work in leaves more for the arrays.
  const auto squeezed = [&](std::size_t all, Index thinnest, auto suffices) -> std::optional<SplitPlan> {
    std::size_t bytes = std::min(roomy.working_bytes, all - std::min(all, roomy.array_bytes / 10 * 9));
    for (std::optional<SplitPlan> plan; (plan = sizer.within(bytes)); bytes = plan->working_bytes / 10 * 9) {
      if (plan->slab_slices < std::min(thinnest, sizer.thickest_slab())) break;
      sizer.place_arrays(*plan, memory);
      if (suffices(*plan)) return plan;
    }
    return std::nullopt;
  };
  if (memory.host > 0) {
    const auto is_resident = [&](const SplitPlan& plan) {
      return plan.is_on_device() && 2 * plan.patch_views >= roomy.patch_views;
    };
    if (const std::optional<SplitPlan> resident = squeezed(memory.device, kUsefulSlab, is_resident)) return resident;
  }
  if (roomy.file_bytes == 0) return roomy;
  const auto needs_no_file = [](const SplitPlan& plan) { return plan.file_bytes == 0; };
  return squeezed(memory.device + memory.host, kThinSlab, needs_no_file).value_or(roomy);
}

}  // namespace tomobatch
