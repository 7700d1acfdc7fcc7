#include "partition/slicewise_operator.hpp"

#include <numeric>

namespace tomobatch {
namespace {

/// It keeps the rays of one stack alone. So `backward` projects forward again, which `forward_and_back` saves.
class SlicewiseProjection final : public ArrayProjection {
 public:
  SlicewiseProjection(const Operator& owner, const Conveyor& conveyor, const Projector& projector, float magnitude)
      : owner_(owner), conveyor_(conveyor), projector_(projector), magnitude_(magnitude) {}

  void load_volume(Values volume, Values mask) override {
    volume_ = volume;
    mask_ = mask;
  }

  void load_rays(int /*subset*/, Values rays, Values measured) override {
    loaded_rays_ = rays;
    last_rays_ = {.measured = measured};
  }

  std::vector<double> forward(int subset, const RayArrays& step) override {
    loaded_rays_.reset();
    last_rays_ = {.measured = step.measured, .weight = step.weight};
    return sweep(subset, step, nullptr);
  }

  void backward(int subset, const VoxelArrays& step) override { sweep(subset, last_rays_, &step); }

  std::vector<double> forward_and_back(const RayArrays& rays, const VoxelArrays& voxels) override {
    loaded_rays_.reset();
    return sweep(0, rays, &voxels);
  }

 private:
  enum Place { kSource, kSourceMask, kMeasured, kRayWeight, kIntegrals, kTarget, kWeight, kMask, kMin, kMax };

  std::vector<double> sweep(int subset, const RayArrays& rays, const VoxelArrays* voxels) {
    const Array* guide = voxels != nullptr            ? &voxels->volume
                         : rays.integrals != nullptr  ? rays.integrals
                         : volume_.array() != nullptr ? volume_.array()
                                                      : rays.measured.array();
    const bool is_in_place = voxels != nullptr && !loaded_rays_ && volume_.array() == &voxels->volume;
    double squares = 0;
    std::vector<Action> actions;
    for (std::size_t part = 0; part < guide->parts().size(); ++part) {
      const Range slices = guide->parts()[part].region.slices();
      const auto use = [&](const Values& values, Access access = Access::read) {
        return Use::of(values, part, slices, access);
      };
      Action& action = actions.emplace_back();
      action.uses = {is_in_place ? Use{} : use(loaded_rays_.value_or(volume_)), use(mask_), use(rays.measured),
                     use(rays.weight), rays.integrals != nullptr ? use(*rays.integrals, Access::update) : Use{}};
      if (voxels != nullptr) {
        action.uses.insert(action.uses.end(), {use(voxels->volume, Access::update), use(voxels->weight),
                                               use(voxels->mask), use(voxels->min), use(voxels->max)});
      }
      action.work = [&, slices](std::span<const Staged> staged) {
        for (const Range stack : stacks(projector_, slices.count))
          project(subset, staged, is_in_place ? kTarget : kSource, stack, squares);
      };
    }
    conveyor_.run(actions);
    if (voxels != nullptr) load_volume(voxels->volume, voxels->mask);
    return {owner_.team().sum(squares)};
  }

  void project(int subset, std::span<const Staged> staged, Place source, Range stack, double& squares) {
    const auto field = [&](Place place) { return static_cast<Field>(staged[place]).from_slice(stack.first); };
    Projection& projection = open_for(stack.count);
    if (loaded_rays_) {
      projection.load_rays(subset, field(source), field(kMeasured));
    } else {
      projection.load_volume(field(source), field(kSourceMask));
      float* integrals = staged[kIntegrals].values != nullptr ? staged[kIntegrals].slices(stack).values : nullptr;
      for (const double own : projection.forward(subset, {integrals, field(kMeasured), field(kRayWeight)}))
        squares += own;
    }
    if (staged.size() <= kTarget) return;
    projection.backward(subset,
                        {staged[kTarget].slices(stack).values, field(kWeight), field(kMask), field(kMin), field(kMax)});
  }

  Projection& open_for(Index slices) {
    if (slices != open_slices_) {
      open_.reset();
      open_ = projector_.open(std::vector(slices, magnitude_));
      open_slices_ = slices;
    }
    return *open_;
  }

  const Operator& owner_;
  const Conveyor& conveyor_;
  const Projector& projector_;
  float magnitude_;
  Values volume_ = Field::uniform(0);
  Values mask_ = Field::uniform(1);
  std::optional<Values> loaded_rays_;
  RayArrays last_rays_;
  std::unique_ptr<Projection> open_;
  Index open_slices_ = 0;
};

}  // namespace

SlicewiseOperator::SlicewiseOperator(Device& device, Team& team, const SplitDemand& demand, const SplitPlan& plan,
                                     SpillFile* file)
    : Operator(device, team, demand.setup, plan.ring_bytes),
      slices_(demand.slices()),
      part_slices_(plan.part_slices),
      lines_(scan().angles.size()),
      storage_(device, plan.for_arrays, file),
      projector_(device.make_projector(demand.setup)) {
  std::iota(lines_.begin(), lines_.end(), 0);
}

SlicewiseOperator::SlicewiseOperator(Device& device, const ProjectorSetup& setup, Index slices)
    : SlicewiseOperator(device, TeamOfOne::instance(), {.setup = setup, .planar_slices = slices},
                        {.part_slices = slices, .for_arrays = {.device = SIZE_MAX}}, nullptr) {}

Array SlicewiseOperator::make(Domain domain, Index /*systems*/) {
  const bool is_volume = domain == Domain::volume;
  const Extent whole = is_volume ? scan().volume_extent(slices_) : scan().ray_extent(slices_);
  std::vector<Part> parts;
  for (const Range own : cut(even_share(slices_, team().rank(), team().size()), part_slices_)) {
    const Region region{whole.with_slices(own.count), own.first, is_volume ? std::span<const int>() : lines_};
    parts.emplace_back(region, storage_.take(region.extent.voxels()), false);
  }
  return {whole, std::move(parts)};
}

std::unique_ptr<ArrayProjection> SlicewiseOperator::open(std::span<const float> magnitudes) {
  return std::make_unique<SlicewiseProjection>(*this, conveyor(), *projector_, magnitudes[0]);
}

}  // namespace tomobatch
