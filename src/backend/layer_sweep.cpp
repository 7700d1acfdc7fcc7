#include "backend/layer_sweep.hpp"

#include <algorithm>
#include <utility>

namespace tomobatch::layers {
namespace {

constexpr Index kDataPerRoom = 6;
constexpr Index kMostViews = 32768;  // in a batch of several groups; a GPU's grid has room for twice that

Index copied_planes(const Scan& scan, const LayerPlan& plan) {
  return std::max(1, std::min(kThickestStrip, std::min(scan.nx, scan.ny) / 8) / plan.strip_planes) *
         Index{plan.strip_planes};
}

bool is_all(const Field& field, float value) { return field.values == nullptr && field.constant == value; }
bool is_unbounded(const VoxelStep& step) { return is_all(step.min, -INFINITY) && is_all(step.max, INFINITY); }
bool only_adds(const VoxelStep& step) {
  return is_all(step.weight, 1) && is_unbounded(step) && step.finished == nullptr;
}

}  // namespace

Room::Room(const Scan& scan, const std::vector<LayerPlan>& plans)
    : cells_(Index{scan.nx} * scan.ny), columns_(scan.columns), rows_(scan.rows), subsets_(std::ssize(plans)) {
  for (const LayerPlan& plan : plans) {
    const Strip widest{.sides = std::max(scan.nx, scan.ny)};
    strip_cells_ = std::max(strip_cells_, Index{plan.strip_planes} * widest.pitch());
    copied_cells_ = std::max(copied_cells_, copied_planes(scan, plan) * widest.pitch());
    most_groups_ = std::max(most_groups_, std::ssize(plan.groups));
    for (const ViewGroup& group : plan.groups) largest_group_ = std::max<Index>(largest_group_, group.views);
    const double highest = std::max<double>(plan.source_height, scan.nz - 1.0 - plan.source_height);
    extra_layers_ = std::max(extra_layers_, static_cast<Index>(2.5 * highest * plan.most_slant) + 12);
  }
}

Index Room::for_layers(Index slices, Index views) const {
  const Index least = kChunk * (strip_cells_ + std::min(views, largest_group_) * columns_);
  const Index most = ceil_div<Index>(slices + extra_layers_, kChunkStep) * kChunk *
                     (std::min(views, most_groups_) * strip_cells_ + views * columns_);
  const Index data = slices * cells_ + subsets_ * views * columns_ * std::min(slices, rows_);
  return std::clamp(data / kDataPerRoom, least, most) + 2 * kSlack;
}

Gains gains_of(const ProjectorSetup& setup, const LayerPlan& plan, const LayerView* views) {
  const auto along_x = std::ranges::find(plan.groups, false, &ViewGroup::along_y);
  const Vector3 size = voxel_sizes(setup.scan);
  return {views,
          static_cast<float>(size.x),
          static_cast<float>(size.y),
          static_cast<float>(size.z),
          along_x == plan.groups.end() ? static_cast<int>(plan.views.size()) : along_x->first_view,
          setup.interpolates()};
}

SubsetTables::SubsetTables(Device& device, LayerPlan own_plan, int own_subset)
    : subset(own_subset),
      plan(std::move(own_plan)),
      views(device.upload<LayerView>(plan.views)),
      groups(device.upload<ViewGroup>(plan.groups)),
      lines(device.upload<int>(plan.lines)) {}

Sweep::Sweep(Device& device, const Kernels& kernels, const Scan& scan, const SubsetTables& tables, const Room& room,
             const VoxelBox& box, const Rays& rays, float scale, bool interpolates)
    : device_(device),
      kernels_(kernels),
      scan_(scan),
      plan_(tables.plan),
      box_(box),
      layer_floats_(room.for_layers(box.slices.count, rays.views.count)),
      strip_(device.memory().allocate<float>(room.for_strip(box.slices.count))),
      layers_(device.memory().allocate<float>(layer_floats_)),
      common_{.subset = tables.subset,
              .all_views = tables.views.get(),
              .all_groups = tables.groups.get(),
              .source_height = plan_.source_height,
              .rays = rays,
              .scale = scale,
              .interpolates = interpolates,
              .voxel_layers = layers_.get()} {}

Span Sweep::groups_along(bool along_y) const {
  Range groups;
  for (int group = 0; group < std::ssize(plan_.groups); ++group) {
    if (plan_.groups[group].along_y == along_y && views_of({group, 1}).count > 0) groups = hull(groups, {group, 1});
  }
  return Span::of(groups);
}

std::vector<StripVoxels> Sweep::copies_along(bool along_y) const {
  const int sides = along_y ? scan_.nx : scan_.ny;
  std::vector<StripVoxels> strips;
  if ((along_y ? box_.x : box_.y).count < sides || groups_along(along_y).count == 0) return strips;
  for (const Range planes : cut(along_y ? box_.y : box_.x, copied_planes(scan_, plan_))) {
    const Strip strip{along_y, Span::of(planes), sides};
    strips.push_back({strip, Span::of(box_.slices), strip_.get(), box_.slices.count * strip.pitch(), strip.pitch()});
  }
  return strips;
}

BoxPlaces Sweep::places_along(bool along_y) const {
  return {static_cast<int>(box_.x.count), box_.x.count * box_.y.count,
          static_cast<int>((along_y ? box_.y : box_.x).first)};
}

Span Sweep::views_of(Span groups) const {
  return Span::of(hull(plan_.groups[groups.first].range(), plan_.groups[groups.end() - 1].range()))
      .within(common_.rays.views);
}

Interval<int> Sweep::layers_of(const Strip& strip, int group) const {
  const Layers layers{strip, plan_.source_height};
  const auto widen = [](Interval<float>& all, float low, float high) {
    all = {std::min(all.low, low), std::max(all.high, high)};
  };
  // A cubic reaches two layers, and two of the slices or rows.
  Interval<float> of_slices{INFINITY, -INFINITY};
  for (const int plane : {strip.planes.first, strip.planes.end() - 1}) {
    const Line heights = layers.heights(plan_.groups[group], plane);
    const float reach = 2 * std::max(1.0F, 1 / heights.slope) + 0.1F;
    widen(of_slices, heights.index_at(static_cast<float>(box_.slices.first)) - reach,
          heights.index_at(static_cast<float>(box_.slices.end() - 1)) + reach);
  }
  Interval<float> of_rows{INFINITY, -INFINITY};
  const Span views = views_of({group, 1});
  const Span rows = common_.rays.rows;
  for (int view = views.first; view < views.end(); ++view) {
    for (const int column : {0, scan_.columns - 1}) {
      const Line positions = layers.of_rows(plan_.views[view], column);
      const float reach = 2 * std::max(1.0F, positions.slope) + 0.1F;
      widen(of_rows, positions.at(rows.first) - reach, positions.at(rows.end() - 1) + reach);
    }
  }
  return {floor_of(std::max(of_slices.low, of_rows.low)) + 1, floor_of(std::min(of_slices.high, of_rows.high)) + 1};
}

std::vector<Batch> Sweep::batches_of(const StripVoxels& voxels, bool is_forward) const {
  const Strip& strip = voxels.strip;
  const Index fan_input = kernels_.in_halves() ? kChunk / 2 : kChunk;
  const auto voxel_floats = [&](Span groups) {
    return (is_forward ? fan_input : kChunk) * groups.count * strip.planes.count * strip.pitch();
  };
  const auto most_layers = [&](Span groups) {
    const Index ray_floats = is_forward ? 0 : fan_input * views_of(groups).count * scan_.columns;
    const Index chunks = std::min<Index>((layer_floats_ - 2 * kSlack) / (voxel_floats(groups) + ray_floats), 1024);
    return is_forward ? chunks * kChunkStep + 3 : chunks * kChunk;
  };
  const auto needed_by = [&](int group) {
    const auto [low, high] = layers_of(strip, group);
    const int first = is_forward ? low - 3 : low & ~1;
    return Range{first, low < high ? (is_forward ? high + 3 : high) - first : 0};
  };

  std::vector<Batch> batches;
  const Span all = groups_along(strip.along_y);
  for (Span groups{all.first, 1}; groups.first < all.end(); groups = {groups.end(), 1}) {
    Range needed = needed_by(groups.first);
    for (; groups.end() < all.end(); ++groups.count) {
      const Span more{groups.first, groups.count + 1};
      const Range wider = hull(needed, needed_by(groups.end()));
      if (wider.count > most_layers(more) || views_of(more).count > kMostViews) break;
      needed = wider;
    }
    const Index shared = is_forward ? 3 : 0;  // by neighbouring batches
    for (const Range own : cut({needed.first, needed.count - shared}, most_layers(groups) - shared)) {
      Batch& batch = batches.emplace_back(common_);
      batch.groups = groups;
      batch.views = views_of(groups);
      batch.layers = Span::of({own.first, own.count + shared});
      batch.voxels = voxels;
      if (!is_forward) batch.ray_layers = batch.voxel_layers + voxel_floats(groups) * batch.backward_chunks() + kSlack;
    }
  }
  return batches;
}

std::vector<StripVoxels> Sweep::strips_in(const StripVoxels& copy) const {
  std::vector<StripVoxels> strips;
  for (const Range planes : cut({copy.strip.planes.first, copy.strip.planes.count}, plan_.strip_planes))
    strips.push_back(copy.part(planes));
  return strips;
}

void Sweep::forward(Field volume, Field mask) const {
  const bool is_plain = volume.values != nullptr && mask.values == nullptr && mask.constant != 0;
  for (const bool along_y : {true, false}) {
    const BoxPlaces places = places_along(along_y);
    for (const StripVoxels& copy : copies_along(along_y)) {
      const bool stays = along_y && is_plain && scan_.nx >= kLongLine;
      const StripVoxels voxels =
          stays ? copy.in_place(const_cast<float*>(volume.values), places.first_plane, volume.slice_stride) : copy;
      bool is_there = stays;
      for (const StripVoxels& strip : strips_in(voxels)) {
        for (const Batch& batch : batches_of(strip, true)) {
          if (!std::exchange(is_there, true)) kernels_.load_strip(copy, places, volume, mask);
          kernels_.forward(batch);
        }
      }
    }
  }
}

void Sweep::backward(const VoxelStep& step) const {
  // The step is linear up to its bounds, so each axis takes its own, and the last one applies those.
  VoxelStep along_y = step;
  if (groups_along(false).count > 0) along_y.min = Field::uniform(-INFINITY), along_y.max = Field::uniform(INFINITY);
  const BoxPlaces places = places_along(true);
  const bool has_own_weights = along_y.weight.slice_stride == places.cells && is_unbounded(along_y);
  for (const StripVoxels& copy : copies_along(true)) {
    if (!only_adds(along_y) && !has_own_weights) {
      backward_through(copy, along_y);
      continue;
    }
    for (const StripVoxels& strip : strips_in(copy.in_place(step.volume, places.first_plane, places.cells))) {
      for (Batch& batch : batches_of(strip, false)) {
        if (has_own_weights)
          batch.weights = step.weight.values + (strip.values - step.volume), batch.finished = step.finished;
        kernels_.backward(batch, false);
      }
    }
  }
  for (const StripVoxels& copy : copies_along(false)) backward_through(copy, step);
}

void Sweep::backward_through(const StripVoxels& copy, const VoxelStep& step) const {
  const bool adds = only_adds(step);
  const BoxPlaces places = places_along(copy.strip.along_y);
  if (adds) kernels_.load_strip(copy, places, {step.volume, places.cells}, Field::uniform(1));
  for (const StripVoxels& strip : strips_in(copy)) {
    const std::vector<Batch> batches = batches_of(strip, false);
    if (!adds && batches.empty()) device_.clear({strip.values, strip.extent()});
    for (const Batch& batch : batches) kernels_.backward(batch, !adds && &batch == batches.data());
  }
  kernels_.store_strip(copy, places, step, !adds);
}

}  // namespace tomobatch::layers
