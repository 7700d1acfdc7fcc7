#include "solvers/fbp_transpose.hpp"

namespace tomobatch {
namespace {

constexpr Index kSlicesAtOnce = 64;

std::vector<View> views_by_line(const Subset& all) {
  std::vector<View> views(all.views.size());
  for (std::size_t place = 0; place < views.size(); ++place) views[all.lines[place]] = all.views[place];
  return views;
}

/// Each fan with the side as x and the plane as y.
std::vector<View> fans_of(const LayerPlan& plan) {
  std::vector<View> views;
  for (const LayerView& own : plan.views) {
    const View fan{own.ahead, -own.side, own.moment, own.ahead_step, -own.side_step, own.moment_step};
    views.push_back(fan.times(1 / std::sqrt(double{own.fdk_weight})));
  }
  return views;
}

}  // namespace

FbpTranspose::FbpTranspose(Device& device, FbpSetup setup)
    : device_(device),
      setup_(std::move(setup)),
      back_projector_{FbpFilter::widened(setup_.scan), 1, Precision::float32, false, BackProjector::interpolating},
      filter_(device, setup_.scan, setup_.filter, setup_.pad) {
  const Scan& scan = back_projector_.scan;
  if (!scan.couples_slices()) {
    views_ = device.upload<View>(views_by_line(back_projector_.planar_subsets()[0]));
  } else if (std::optional<std::vector<LayerPlan>> plans = plan_layers(scan, 1)) {
    views_ = device.upload<View>(fans_of(layers_.emplace(device, std::move(plans->front()), 0).plan));
  } else {
    cone_views_ = device.upload<ConeView>(all_views(scan));
  }
}

void FbpTranspose::apply(const SlabView& volume, const SlabView& scan) const {
  const Scan& widened = back_projector_.scan;
  for (const Range systems : cut({0, widened.systems_in(volume.extent.slices)}, kSlicesAtOnce)) {
    const Slab lines = device_.make_slab(widened.ray_extent(systems.count));
    if (cone_views_) {
      device_.apply(lines, ops::SpreadToPixels{volume, cone_views_.get(), voxel_sizes(widened)});
    } else {
      layers_ ? spread_layers(volume, lines) : spread_slices(volume.slices(systems), lines);
    }
    filter_.apply(lines, scan.slices(widened.rows_of(systems)));
  }
}

void FbpTranspose::spread_slices(const SlabView& volume, const SlabView& lines) const {
  const auto [columns, views, slices] = lines.extent;
  const Slab grid = device_.make_slab({slices, volume.extent.columns, volume.extent.lines});
  device_.apply(grid, ops::Decode<float>{volume.values, {volume.extent.cells(), 1, volume.extent.columns}});
  const Slab sums = device_.make_slab({slices, columns, views});
  device_.apply(sums, ops::SpreadToColumns{grid, 0, views_.get()});
  device_.apply(lines, ops::Decode<float>{sums.values, {slices, sums.extent.cells(), 1}});
}

void FbpTranspose::spread_layers(const SlabView& volume, const SlabView& lines) const {
  const Scan& scan = back_projector_.scan;
  const layers::SubsetTables& tables = layers_.value();
  const Slab rays = device_.make_slab({scan.columns, scan.rows, lines.extent.lines}, Field::uniform(0));
  for (const ViewGroup& group : tables.plan.groups) {
    for (const Range planes : cut({0, group.along_y ? scan.ny : scan.nx}, tables.plan.strip_planes)) {
      device_.stop().check();
      spread_strip(volume, {group.along_y, layers::Span::of(planes), group.along_y ? scan.nx : scan.ny}, group,
                   rays.slices(group.range()));
    }
  }
  const ops::RayPlaces places{layers::gains_of(back_projector_, tables.plan, tables.views.get()), 0, 0, scan.columns,
                              tables.lines.get()};
  device_.apply(rays, ops::LayerResidual{places, Field::uniform(NAN), lines.values, lines.extent.cells()});
}

void FbpTranspose::spread_strip(const SlabView& volume, const layers::Strip& strip, const ViewGroup& group,
                                const SlabView& rays) const {
  const layers::SubsetTables& tables = layers_.value();
  const layers::Layers own{strip, tables.plan.source_height};
  Range reached;
  for (const int plane : {strip.planes.first, strip.planes.end() - 1}) {
    const layers::Line heights = own.heights(group, plane);
    const layers::Span span = layers::Span::inside(heights.index_at(0) - 2,
                                                   heights.index_at(static_cast<float>(volume.extent.slices - 1)) + 2);
    reached = hull(reached, {span.first, span.count});
  }
  for (const Range part : cut(reached, kSlicesAtOnce)) {
    const auto first = static_cast<int>(part.first);
    const Slab sheared = device_.make_slab({part.count, strip.sides, strip.planes.count});
    device_.apply(sheared, ops::SpreadToLayers{volume, own, group, first});
    const Slab sums = device_.make_slab({part.count, rays.extent.columns, group.views});
    device_.apply(sums, ops::SpreadToColumns{sheared, strip.planes.first, views_.get() + group.first_view});
    device_.apply(rays, ops::SpreadToRows{sums, own, tables.views.get() + group.first_view, first});
  }
}

}  // namespace tomobatch
