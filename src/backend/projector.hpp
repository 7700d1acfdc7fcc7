#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/slab.hpp"
#include "geometry/scan.hpp"

namespace tomobatch {

/// What a forward projection does with each line integral: store it, or turn it into a weighted residual.
struct RayStep {
  float* integrals = nullptr;
  Field measured = Field::uniform(NAN);  // a ray that is not finite here has no residual
  Field weight = Field::uniform(1);

  /// Kernels load many inputs before they use one, to hide the latency.
  struct Input {
    float measured;
    float weight;
  };
  TOMOBATCH_PORTABLE Input load(Index slice, Index ray) const {
    return {measured.at(slice, ray), weight.at(slice, ray)};
  }
  TOMOBATCH_PORTABLE static float residual(const Input& input, float integral) {
    return is_finite(input.measured) ? input.measured - integral : 0;
  }
};

/// What a back projection does with each voxel's sum: x = clamp(x + weight sum).
struct VoxelStep {
  float* volume = nullptr;
  Field weight = Field::uniform(1);
  Field mask = Field::uniform(1);
  Field min = Field::uniform(-INFINITY);
  Field max = Field::uniform(INFINITY);
  const float* finished = nullptr;  // per slice: not zero if the slice is to stay as it is

  struct Input {
    float weight;
    float min;
    float max;
    bool is_kept;
    bool is_finished;

    TOMOBATCH_PORTABLE float updated(float old, float sum) const {
      return is_finished ? old : at_most(at_least(old + weight * sum, min), max);
    }
  };
  TOMOBATCH_PORTABLE Input load(Index slice, Index cell) const {
    return {weight.at(slice, cell), min.at(slice, cell), max.at(slice, cell), mask.keeps(slice, cell),
            finished != nullptr && load_constant(finished + slice) != 0};
  }
  TOMOBATCH_PORTABLE float updated(Index slice, Index cell, float old, float sum) const {
    return load(slice, cell).updated(old, sum);
  }
  TOMOBATCH_PORTABLE bool is_alike_in_all_slices() const {
    return finished == nullptr && (weight.slice_stride | mask.slice_stride | min.slice_stride | max.slice_stride) == 0;
  }
};

/// Projects one stack of systems: slices, or a cone beam's one volume. It keeps a copy of the volume and of the rays,
/// the *operands*, in a layout and precision of its own. Each projection reads one operand and leaves the other ready,
/// so that an iteration of SIRT is `forward` and `backward` with nothing between. A system's result never depends on
/// its stack. One may also read the volume where it lies, so that must stay until the next forward projection.
class Projection {
 public:
  virtual ~Projection() = default;

  virtual void load_volume(Field volume, Field mask) = 0;
  /// A ray counts as zero where `measured` is not finite.
  virtual void load_rays(int subset, Field rays, Field measured) = 0;

  /// The ray operand becomes the weighted residual. Returns each system's sum of squared residuals.
  virtual std::vector<double> forward(int subset, const RayStep& step) = 0;
  /// For the line integrals alone, which need no wait for the device. It leaves the ray operand undefined.
  virtual void integrate(int subset, float* integrals) { forward(subset, {.integrals = integrals}); }
  /// The volume operand becomes the masked new volume.
  virtual void backward(int subset, const VoxelStep& step) = 0;
  /// Stores the plain sums over whatever `volume` holds, and leaves the volume operand undefined. Does nothing and
  /// returns false if it has no quicker way than `backward` on zeros.
  virtual bool spread(int /*subset*/, float* /*volume*/) { return false; }
};

enum class Precision { mixed, float32 };

/// A back projection can also interpolate on the detector, and weigh by the magnification squared, as FBP and FDK need.
/// Such a projector has no forward projection, and no volume operand in parallel and fan beam.
enum class BackProjector { transposed, interpolating };

struct ProjectorSetup {
  Scan scan;
  int subsets = 1;
  Precision precision = Precision::mixed;
  /// Whether slices come one at a time. That may choose other kernels, and so other bits, so it must follow from the
  /// job and not from how it is split.
  bool is_one_slice = false;
  BackProjector back_projector = BackProjector::transposed;

  bool operator==(const ProjectorSetup&) const = default;

  bool interpolates() const { return back_projector == BackProjector::interpolating; }

  // Of a parallel or fan beam:
  Weighing weighing() const {
    return interpolates() ? Weighing::interpolated : scan.beam == Beam::fan ? Weighing::fan : Weighing::parallel;
  }
  /// What a voxel's sum is multiplied by.
  float voxel_gain() const { return interpolates() ? 1 : static_cast<float>(scan.voxel_size); }
  /// To interpolate, the step is -1 on the axis, so that the magnification counts from there.
  std::vector<Subset> planar_subsets() const {
    std::vector<Subset> all = make_subsets(scan, subsets);
    if (!interpolates()) return all;
    for (Subset& subset : all) {
      for (View& view : subset.views) view = view.times(-1 / view.step(0.5 * (scan.nx - 1), 0.5 * (scan.ny - 1)));
    }
    return all;
  }
};

/// A projector and its transpose, prepared for one scan.
class Projector {
 public:
  virtual ~Projector() = default;

  virtual std::string name() const = 0;
  virtual bool has_negative_weights() const { return false; }
  /// How many of `slices` to take in the next stack.
  virtual Index stack_size(Index slices) const = 0;
  /// `magnitudes` bounds the operands' values in each system of the stack, for those that have little range.
  virtual std::unique_ptr<Projection> open(std::span<const float> magnitudes) const = 0;
  /// For one projection of `input`, with `gain` times its own magnitudes, which are found with no wait for the device.
  /// A system whose values are not all finite gets such a result. Gives nothing if this projector cannot do that.
  virtual std::unique_ptr<Projection> open_for(const SlabView& /*input*/, float /*gain*/) const { return nullptr; }
};

/// Cuts `slices` into the projector's stacks.
inline std::vector<Range> stacks(const Projector& projector, Index slices) {
  std::vector<Range> all;
  for (Index first = 0; first < slices; first = all.back().end()) {
    all.push_back({first, projector.stack_size(slices - first)});
  }
  return all;
}

}  // namespace tomobatch
