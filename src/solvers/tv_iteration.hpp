#pragma once

#include "solvers/curvature.hpp"
#include "solvers/sirt.hpp"

namespace tomobatch {

/// Which differences TV takes.
struct TvShape {
  double z_scale = 1;  // the spacing of x over that of z
  Index depth = 1;     // slices are coupled in runs of this many, which divides their count

  bool couples_slices() const { return depth > 1; }
};

/// The accelerated primal-dual method of Chen, Lan and Ouyang (2014). A *leader* takes long steps, and the result is
/// its running mean, between which and the leader the misfit's gradient is taken. It needs one step of the dual for
/// each pair of projections. FISTA needs several, and even then keeps stirring flat regions, which magnifies rounding.
class TvIteration {
 public:
  /// Brings the problem's volume, which is the mean, within its bounds.
  TvIteration(Operator& system_matrix, const TvShape& shape, const SirtProblem& problem);

  const std::vector<Summary>& measured() const { return measured_; }
  /// All that lasts from one step to the next.
  std::vector<const Array*> arrays() const { return {&problem_.volume, &leader_, &dual_x_, &dual_y_, &dual_z_}; }

  /// Before any of the following; see Operator::open.
  void open(std::span<const double> magnitudes);
  /// The weight at which TV would move a system's voxels by about their own size in one step.
  double unit_weight(Index system) const { return curvature_.largest_sum * measured_[system].magnitude() / width_; }
  void set_weight(double weight) { weight_ = weight; }

  /// The steps get longer with the count of `earlier` ones, and shorter again as `progress` nears 1. Returns each
  /// system's sum of squared residuals where the gradient was taken.
  std::vector<double> step(int earlier, double progress = 0);
  // Of the mean:
  std::vector<double> squared_misfits();
  void project(const Array& rays);

 private:
  double step_length() const;
  Buffer<float> least_shares(double progress) const;
  void lower_volume(const ops::FollowShare& share) const;
  void raise_dual(const ops::FollowShare& share) const;
  ops::AxisFactors along_axes(double factor) const;

  Operator& operator_;
  Device& device_;
  TvShape shape_;
  SirtProblem problem_;
  Index systems_;
  double width_;  // of the grid
  std::vector<Summary> measured_;
  Array point_;  // that is projected, and then the one whose differences are taken
  Array leader_;
  Array dual_x_;
  Array dual_y_;
  Array dual_z_;
  Curvature curvature_;
  std::unique_ptr<ArrayProjection> projection_;
  double largest_magnitude_ = 0;
  double weight_ = 0;
};

}  // namespace tomobatch
