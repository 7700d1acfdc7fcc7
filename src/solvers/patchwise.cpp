#include "solvers/patchwise.hpp"

#include <future>

#include "core/search.hpp"

namespace tomobatch {
namespace {

/// Calls `use(item, read(item))` for each item, and reads the next one meanwhile.
template <class Item, class Read, class Use>
void read_ahead(Device& device, const std::vector<Item>& items, Read read, Use use) {
  const auto start = [&](const Item& item) {
    return std::async(std::launch::async, [&] {
      device.attach_thread();
      Slab values = read(item);
      device.synchronize();
      return values;
    });
  };
  std::future<Slab> next;
  for (std::size_t place = 0; place < items.size(); ++place) {
    device.stop().check();
    Slab values = place == 0 ? read(items[0]) : next.get();
    if (place + 1 < items.size()) next = start(items[place + 1]);
    use(items[place], std::move(values));
  }
}

/// On a circle, strips across each axis take every ray's samples in their order. Other orbits get whole slices.
std::vector<VoxelBox> boxes_of(const Scan& scan, Range slices, Index thickness, Index step) {
  const VoxelBox all = VoxelBox::of_slices(scan, slices);
  std::vector<VoxelBox> boxes;
  if (!scan.poses.empty()) {
    for (const Range part : cut(slices, thickness)) boxes.push_back({all.x, all.y, part});
    return boxes;
  }
  if (thickness >= std::min(scan.nx, scan.ny)) {
    if (thickness >= std::max(scan.nx, scan.ny)) return {all};
    // A strip that is the whole grid would serve both axes.
    thickness = std::max(1, std::min(scan.nx, scan.ny) - 1);
  }
  thickness = std::max(step, thickness / step * step);
  for (const Range strip : cut(all.y, thickness)) boxes.push_back({all.x, strip, slices});
  for (const Range strip : cut(all.x, thickness)) boxes.push_back({strip, all.y, slices});
  return boxes;
}

}  // namespace

std::size_t ReadPatches::bytes(PatchSize size) const {
  return kept_bytes_ + (1 + kReadingFactor) * Extent{columns_, size.views, size.rows}.bytes() + working_bytes(size);
}

std::optional<PatchSize> ReadPatches::largest(Index rows, bool may_change_bits, std::size_t most_bytes) const {
  const auto fits = [&](PatchSize size) { return bytes(size) <= most_bytes; };
  if (!fits(may_change_bits ? PatchSize{} : least(rows))) return std::nullopt;
  if (!fits({1, rows})) return PatchSize{1, largest_allowed(rows, [&](Index count) { return fits({1, count}); })};
  return PatchSize{largest_allowed(usual(rows).views, [&](Index count) { return fits({count, rows}); }), rows};
}

void add_fbp_in_patches(Device& device, const FbpSetup& setup, const RayReader& read, PatchSize size,
                        const SlabView& volume, Range slices) {
  const Fbp fbp(device, setup);
  read_ahead(
      device, fbp.patches_for(slices, size), [&](const Patch& patch) { return read(fbp.lines_of(patch), patch.rows); },
      [&](const Patch& patch, const Slab& measured) { fbp.add(patch, measured, volume, slices); });
}

bool can_project_in_boxes(const Scan& scan) {
  return !scan.poses.empty() || (is_upright(scan) && std::min(scan.nx, scan.ny) > 1);
}

std::size_t projection_box_bytes(const Scan& scan, Index slices, Index thickness) {
  const PatchNeeds needs(scan, 1);
  Index most = 0;
  for (const VoxelBox& box : boxes_of(scan, {0, slices}, thickness, needs.box_step()))
    most =
        std::max(most, volume_operand_size(box) + (1 + kReadingFactor) * box.x.count * box.y.count * box.slices.count);
  return patch_table_bytes(scan) + (most + needs.working_size(slices, std::ssize(scan.angles))) * sizeof(float);
}

void project_in_boxes(Device& device, const ProjectorSetup& setup, float magnitude, const VoxelReader& read,
                      Index thickness, const SlabView& rays, Range rows) {
  const Scan& scan = setup.scan;
  const auto projector = device.make_patch_projector(setup);
  const std::vector<VoxelBox> boxes =
      boxes_of(scan, slices_seen_by(scan, rows), thickness, PatchNeeds(scan, 1).box_step());
  Index size = 0;
  for (const VoxelBox& box : boxes) size = std::max(size, volume_operand_size(box));
  const Buffer<float> room = device.memory().allocate<float>(size);
  const Patch all{0, {0, std::ssize(scan.angles)}, rows, true};
  read_ahead(device, boxes, read, [&](const VoxelBox& box, Slab voxels) {
    const VolumeOperand operand{room.get(), box, magnitude};
    projector->clear(operand);
    projector->load_slices(operand, box.slices, voxels.field(), Field::uniform(1));
    voxels = {};
    projector->forward(operand, all, rays.values, {&box == &boxes.front(), &box == &boxes.back()});
  });
}

}  // namespace tomobatch
