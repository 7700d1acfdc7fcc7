#pragma once

#include "library/given_scan.hpp"
#include "solvers/fbp_transpose.hpp"

namespace tomobatch {

/// A scan's linear maps, from one tensor to another. Unlike the stages, they pass on values that are not finite, which
/// is how training learns of an overflow.
class Projections {
 public:
  Projections(Device& device, const GivenScan& scan);

  void forward(const ConstTensor& volume, const Tensor& scan);
  void transposed(const ConstTensor& scan, const Tensor& volume);
  void fbp_transposed(Filter filter, int pad, const ConstTensor& volume, const Tensor& scan);

 private:
  using Project = std::function<void(Projection& projection, const SlabView& voxels, const SlabView& rays)>;

  const Projector& projector_for(Precision precision, bool is_one_slice);
  /// In mixed precision, for which it waits for the device. Nothing if a value is not finite, which halves would hide.
  std::unique_ptr<Projection> open_cone_for(const SlabView& input);
  /// Calls `project` for each stack of systems.
  void for_stacks(const SlabView& voxels, const SlabView& rays, Domain input, const Project& project);
  /// Turns each scan's frames by so many times the roll, or does the transpose of that.
  void turn(const ConstTensor& scans, const SlabView& from, const SlabView& to, int rolls, bool is_transposed) const;

  Device& device_;
  const GivenScan& given_;
  const Scan& scan_;
  Precision precision_;
  std::map<std::pair<Precision, bool>, std::unique_ptr<Projector>> projectors_;
  std::unique_ptr<Projection> lone_slice_;  // stays open, since opening it is much of a small call
  std::optional<FbpTranspose> fbp_;
};

}  // namespace tomobatch
