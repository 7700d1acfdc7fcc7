#include "library/projections.hpp"

#include "algorithms/lean.hpp"
#include "backend/slabs.hpp"
#include "library/tensors.hpp"
#include "solvers/sirt_weights.hpp"
#include "stages/solving/magnitudes.hpp"
#include "stages/solving/reconstruction.hpp"

namespace tomobatch {

Projections::Projections(Device& device, const GivenScan& scan)
    : device_(device),
      given_(scan),
      scan_(scan.fixed_scan()),
      precision_(precision_to_project(scan_, scan.precision())) {}

const Projector& Projections::projector_for(Precision precision, bool is_one_slice) {
  std::unique_ptr<Projector>& projector = projectors_[{precision, is_one_slice}];
  if (!projector) projector = device_.make_projector({scan_, 1, precision, is_one_slice});
  return *projector;
}

void Projections::for_stacks(const SlabView& voxels, const SlabView& rays, Domain input, const Project& project) {
  const Index systems = scan_.systems_in(voxels.extent.slices);
  if (systems == 1 && !scan_.couples_slices()) {
    if (!lone_slice_) lone_slice_ = projector_for(Precision::float32, true).open(std::array{1.0F});
    return project(*lone_slice_, voxels, rays);
  }
  const Precision usual = device_.kind() == DeviceKind::gpu ? precision_ : Precision::float32;
  const Projector& projector = projector_for(usual, false);
  for (const Range stack : stacks(projector, systems)) {
    const SlabView own_voxels = voxels.slices(scan_.slices_of(stack));
    const SlabView own_rays = rays.slices(scan_.rows_of(stack));
    const auto [from, to] = input == Domain::volume ? std::pair(own_voxels, own_rays) : std::pair(own_rays, own_voxels);
    std::unique_ptr<Projection> projection = projector.open_for(from, mask_magnitude(scan_));
    if (!projection)
      projection = usual == Precision::float32 ? projector.open(std::vector(stack.count, 1.0F)) : open_cone_for(from);
    if (projection) {
      project(*projection, own_voxels, own_rays);
    } else {
      device_.apply(to, ops::Assign{Field::uniform(NAN)});
    }
  }
}

std::unique_ptr<Projection> Projections::open_cone_for(const SlabView& input) {
  const std::vector<Summary> slices = device_.summarize(input, Field::uniform(1));
  const Summary all = summary_of_all(slices);
  if (all.count < input.extent.voxels()) return nullptr;
  // All slices share one scale, which a few may spoil for the others.
  const bool suits_halves = magnitude_for_halves({.counts = count_magnitudes(slices)}).has_value();
  return projector_for(suits_halves ? precision_ : Precision::float32, false)
      .open(std::array{mask_magnitude(scan_) * all.magnitude()});
}

void Projections::turn(const ConstTensor& scans, const SlabView& from, const SlabView& to, int rolls,
                       bool is_transposed) const {
  const Index rows = rows_in(scans.shape);
  const ScanSpec& spec = given_.spec();
  const Axis axis{scan_.center, spec.center_row.value_or(0.5 * static_cast<double>(rows - 1)),
                  rolls * spec.roll * std::numbers::pi / 180};
  for (const Range own : cut({0, from.extent.slices}, rows)) {
    const ops::TurnFrames frames = turn_about(axis, spec.pixel_aspect(given_.layout(rows)), from.slices(own), 0, 0);
    device_.apply(to.slices(own), is_transposed ? ops::Any(ops::SpreadTurnedFrames{frames}) : frames);
  }
}

void Projections::forward(const ConstTensor& volume, const Tensor& scan) {
  const SlabView result = slab_of(scan);
  const Slab upright = given_.spec().leans() ? device_.make_slab(result.extent) : Slab();
  for_stacks(slab_of(volume), upright ? upright : result, Domain::volume,
             [](Projection& projection, const SlabView& voxels, const SlabView& rays) {
               projection.load_volume(voxels.field(), Field::uniform(1));
               projection.integrate(0, rays.values);
             });
  if (upright) turn(scan, upright, result, -1, false);
}

void Projections::transposed(const ConstTensor& scan, const Tensor& volume) {
  const SlabView given = slab_of(scan);
  const Slab upright = given_.spec().leans() ? device_.make_slab(given.extent) : Slab();
  if (upright) turn(scan, given, upright, -1, true);
  for_stacks(slab_of(volume), upright ? upright : given, Domain::projections,
             [&](Projection& projection, const SlabView& voxels, const SlabView& rays) {
               projection.load_rays(0, rays.field(), Field::uniform(0));
               if (projection.spread(0, voxels.values)) return;
               device_.clear(voxels);
               projection.backward(0, {.volume = voxels.values});
             });
}

void Projections::fbp_transposed(Filter filter, int pad, const ConstTensor& volume, const Tensor& scan) {
  if (const FbpSetup setup{scan_, filter, pad}; !fbp_ || fbp_->setup() != setup) fbp_.emplace(device_, setup);
  const SlabView voxels = slab_of(volume);
  const SlabView result = slab_of(scan);
  const Slab upright = given_.spec().leans() ? device_.make_slab(result.extent) : Slab();
  const Index systems = scan_.systems_in(voxels.extent.slices);
  for (const Range own : cut({0, systems}, scan_.couples_slices() ? 1 : systems))
    fbp_->apply(voxels.slices(scan_.slices_of(own)), (upright ? upright : result).slices(scan_.rows_of(own)));
  if (upright) turn(scan, upright, result, 1, true);
}

}  // namespace tomobatch
