#include "solvers/tv_iteration.hpp"

#include <algorithm>
#include <numbers>

namespace tomobatch {
namespace {

/// Of a step against the misfit's gradient, times the curvature. A longer one leaves the dual too little room.
constexpr double kStep = 1.05;

/// One over the product of the leader's and the dual's step. The method is stable while, for each pattern of voxels,
/// its share of this and its share of the curvature add up to less than 4/3. Patterns that are smooth within slices
/// have all the curvature, and others that of one or two views.
double stiffness(const Scan& scan, const TvShape& shape) {
  constexpr double kRoom = 1.3;
  constexpr double kFinest = 1.2;  // the most that the finest pattern takes of it
  const double across = 4 + 4 / (scan.aspect * scan.aspect);
  const double along =
      (2 + 2 * std::cos(std::numbers::pi / static_cast<double>(shape.depth))) * shape.z_scale * shape.z_scale;
  const double of_fine_patterns = kStep * std::min(1.0, 2 / static_cast<double>(scan.angles.size()));
  return std::max(along / (kRoom - kStep), (across + along) / std::min(kFinest, kRoom - of_fine_patterns));
}

}  // namespace

TvIteration::TvIteration(Operator& system_matrix, const TvShape& shape, const SirtProblem& problem)
    : operator_(system_matrix),
      device_(system_matrix.device()),
      shape_(shape),
      problem_(problem),
      systems_(system_matrix.systems_in(problem.volume)),
      width_(std::max<double>(system_matrix.scan().nx, system_matrix.scan().ny * system_matrix.scan().aspect) *
             system_matrix.scan().voxel_size),
      measured_(system_matrix.summarize(problem.measured, systems_)),
      point_(system_matrix.make(Domain::volume, systems_)),
      leader_(system_matrix.make(Domain::volume, systems_)),
      dual_x_(system_matrix.make(Domain::volume, systems_)),
      dual_y_(system_matrix.make(Domain::volume, systems_)),
      dual_z_(shape.couples_slices() ? system_matrix.make(Domain::volume, systems_) : Array()),
      curvature_(curvature_of(system_matrix, width_, dual_x_, point_)) {
  const auto start = [&](SlabView mean, SlabView leader, Field min, Field max) {
    device_.apply(mean, ops::TakeStep{{.min = min, .max = max}, Field::uniform(0)});
    device_.apply(leader, ops::Assign{mean.field()});
  };
  operator_.each(start, updated(problem.volume), overwritten(leader_), problem.min, problem.max);
}

void TvIteration::open(std::span<const double> magnitudes) {
  projection_ = operator_.open(std::vector<float>(magnitudes.begin(), magnitudes.end()));
  largest_magnitude_ = std::ranges::max(magnitudes);
}

double TvIteration::step_length() const { return kStep / curvature_.bound; }

Buffer<float> TvIteration::least_shares(double progress) const {
  // The longer the leader's steps, the shorter the dual's. A large weight needs the latter more, and most at the end
  // of a solve, when what is left to do is to level the flat regions.
  constexpr double kFollowing = 1.5;
  constexpr double kClosest = 0.5;
  const double levelling = 120 * std::pow(progress, 5);
  std::vector<float> shares;
  for (Index system = 0; system < systems_; ++system) {
    const double unit = unit_weight(system);
    const double share = unit > 0 ? std::min(kClosest, kFollowing * std::sqrt(weight_ / unit)) : kClosest;
    shares.push_back(static_cast<float>(std::min(1.0, share + levelling * share * share)));
  }
  return device_.upload<float>(shares);
}

std::vector<double> TvIteration::step(int earlier, double progress) {
  constexpr float kDamping = 2.5F;  // with the usual 2, a scan of little noise rings for longer
  device_.stop().check();
  const Buffer<float> least = least_shares(progress);
  const ops::FollowShare share{kDamping / (static_cast<float>(earlier) + kDamping),
                               {least.get(), systems_ > 1 ? 1 : 0}};
  const auto between = [&](SlabView point, Field mean, Field leader) {
    device_.apply(point, ops::Towards{mean, leader, share});
  };
  operator_.each(between, overwritten(point_), problem_.volume, leader_);

  // Over the width, residuals are of the size of voxels, as the projection's magnitudes expect.
  projection_->load_volume(point_, problem_.mask);
  std::vector<double> squares = projection_->forward_and_back(
      {.measured = problem_.measured, .weight = Field::uniform(static_cast<float>(1 / width_))},
      {point_, Field::uniform(static_cast<float>(width_ * step_length()))});
  lower_volume(share);
  if (weight_ > 0) raise_dual(share);
  return squares;
}

std::vector<double> TvIteration::squared_misfits() {
  projection_->load_volume(problem_.volume, problem_.mask);
  return projection_->forward(0, {.measured = problem_.measured, .weight = Field::uniform(0)});
}

void TvIteration::project(const Array& rays) {
  projection_->load_volume(problem_.volume, problem_.mask);
  projection_->forward(0, {.integrals = &rays});
}

ops::AxisFactors TvIteration::along_axes(double factor) const {
  const auto narrow = [](double value) { return static_cast<float>(std::min<double>(value, FLT_MAX)); };
  return {narrow(factor), narrow(factor / operator_.scan().aspect), narrow(factor * shape_.z_scale)};
}

void TvIteration::lower_volume(const ops::FollowShare& share) const {
  const auto lower = [&](const float* earlier_dual_z, SlabView point, SlabView leader, SlabView mean, SlabView dual_x,
                         SlabView dual_y, Field mask, Field min, Field max, SlabView dual_z) {
    device_.apply(point, ops::LowerVolume{leader, mean.values, dual_x.values, dual_y.values, dual_z.values,
                                          earlier_dual_z, along_axes(weight_ * step_length()), share, mask, min, max});
  };
  operator_.each_beside(Beside::before, dual_z_, lower, updated(point_), updated(leader_), updated(problem_.volume),
                        dual_x_, dual_y_, problem_.mask, problem_.min, problem_.max);
}

void TvIteration::raise_dual(const ops::FollowShare& share) const {
  constexpr double kLongestStep = 1e30;  // that stays finite
  const double factor =
      std::min(1 / (step_length() * stiffness(operator_.scan(), shape_) * weight_), kLongestStep / largest_magnitude_);
  const auto raise = [&](const float* next_slice, SlabView dual_x, SlabView dual_y, SlabView dual_z,
                         const Staged& point) {
    device_.apply(dual_x, ops::RaiseDual{point, next_slice, dual_y.values, dual_z.values, along_axes(factor), share,
                                         static_cast<int>(point.first_slice), static_cast<int>(shape_.depth)});
  };
  operator_.each_beside(Beside::after, point_, raise, updated(dual_x_), updated(dual_y_), updated(dual_z_));
}

}  // namespace tomobatch
