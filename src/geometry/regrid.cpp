#include "geometry/regrid.hpp"

#include <algorithm>
#include <cmath>

#include "geometry/vector3.hpp"

namespace tomobatch {
namespace {

using Frame = std::array<Vector3, 3>;

/// To the nearest whole number, and upwards at a tie, which the rounding of a quotient may just have missed.
double round_half_up(double value) { return std::floor(value + 0.5 + 1e-10); }

/// Headers hold float32, so a ratio of lengths that is meant to be 1 or 2 is not quite. Gives the nearest voxel's
/// position if that error, on the way `offset` from the centre, explains the difference.
double undo_header_rounding(double position, double offset) {
  constexpr double kHeaderError = 2e-7;
  const double voxel = std::round(position);
  return std::abs(position - voxel) <= kHeaderError * std::abs(offset) ? voxel : position;
}

Vector3 axis_of(const Affine& affine, int axis) { return {affine[0][axis], affine[1][axis], affine[2][axis]}; }

/// The nearest frame without shear: the polar decomposition, by Newton's iteration.
std::optional<Frame> without_shear(Frame frame) {
  constexpr double kFlat = 1e-9;
  constexpr int kIterations = 50;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const Frame normals{frame[1].cross(frame[2]), frame[2].cross(frame[0]), frame[0].cross(frame[1])};
    const double volume = frame[0].dot(normals[0]);
    if (!(std::abs(volume) > kFlat)) return std::nullopt;
    for (int axis = 0; axis < 3; ++axis) frame[axis] = (frame[axis] + normals[axis] * (1 / volume)) * 0.5;
  }
  return frame;
}

/// On a grid of `extent`, whose voxel (0, 0, 0) is the volume's `first`, and whose axis a is `steps[a]` of the volume's
/// axis `from[a]`.
Layout regridded(const Layout& volume, Extent extent, std::array<int, 3> from, std::array<double, 3> first,
                 std::array<double, 3> steps) {
  Layout result = volume;
  result.extent = extent;
  result.original = std::make_shared<Layout>(volume.as_made());
  result.kept = all_of(extent);
  const auto follow = [&](Affine& affine) {
    for (int row = 0; row < 3; ++row) {
      const std::array<double, 4> old = affine[row];
      for (int axis = 0; axis < 3; ++axis) {
        affine[row][axis] = old[from[axis]] * steps[axis] + 0.0;  // no negative zeros
        affine[row][3] += old[axis] * first[axis];
      }
    }
  };
  follow(result.affine);
  if (result.space && result.space->qform) follow(*result.space->qform);
  return result;
}

}  // namespace

Extent Turn::of(Extent source) const {
  const auto [columns, lines, slices] = axes.to_slab(std::array{source.columns, source.lines, source.slices});
  return {columns, lines, slices};
}

Turn Turn::then(const Turn& next) const {
  const auto [column, line, slice] = next.axes.to_slab(axes.to_slab(std::array{0, 1, 2}));
  Turn both{{column, line, slice}, axes.to_file(next.reversed)};
  for (int axis = 0; axis < 3; ++axis) both.reversed[axis] = both.reversed[axis] != reversed[axis];
  return both;
}

Taps AxisSampling::taps(Index sample, Sampler sampler) const {
  const double offset =
      (static_cast<double>(mirrored ? count - 1 - sample : sample) - 0.5 * static_cast<double>(count - 1)) * step;
  const double position = std::clamp(undo_header_rounding(centre + offset, offset), 0.0, static_cast<double>(from - 1));
  const double reach = sampler == Sampler::block_mean ? 0.5 * (step - 1) : 0;
  const double first = sampler == Sampler::nearest ? round_half_up(position) : std::floor(position - reach);
  const double second = sampler == Sampler::nearest ? first : std::ceil(position + reach);
  const auto place = [&](double index) {
    return static_cast<int>(mirrored ? static_cast<double>(from - 1) - index : index);
  };
  return {place(first), place(second), static_cast<float>(position - first)};
}

Sampling Sampling::of(Extent source, const Selection& selection) {
  const bool bins = std::ranges::any_of(selection, [](const Blocks& blocks) { return blocks.factor > 1; });
  return {{AxisSampling::of(source.columns, selection[0]), AxisSampling::of(source.lines, selection[1]),
           AxisSampling::of(source.slices, selection[2])},
          bins ? Sampler::block_mean : Sampler::nearest};
}

bool Sampling::changes_nothing() const {
  for (const AxisSampling& axis : axes) {
    for (Index sample = 0; sample < axis.count; ++sample) {
      const Taps own = axis.taps(sample, sampler);
      if (axis.count != axis.from || own.first != sample || own.second != sample) return false;
    }
  }
  return true;
}

Range Sampling::needs(Range wanted) const {
  const Taps start = axes[2].taps(wanted.first, sampler);
  const Taps end = axes[2].taps(wanted.end() - 1, sampler);
  const auto [least, most] = std::minmax({start.first, start.second, end.first, end.second});
  return {least, Index{most} + 1 - least};
}

Index Sampling::most_needed(Index slices) const {
  const double spanned = static_cast<double>(sampler == Sampler::block_mean ? slices : slices - 1) * axes[2].step;
  return static_cast<Index>(std::min(std::ceil(spanned) + 2, static_cast<double>(axes[2].from)));
}

Sampling Sampling::turned(const Turn& turn) const {
  std::array<AxisSampling, 3> flipped = axes;
  for (int axis = 0; axis < 3; ++axis) flipped[axis].mirrored = flipped[axis].mirrored != turn.reversed[axis];
  return {turn.axes.to_slab(flipped), sampler};
}

std::array<double, 3> voxel_lengths(const Affine& affine) {
  return {axis_of(affine, 0).length(), axis_of(affine, 1).length(), axis_of(affine, 2).length()};
}

std::optional<Turn> turn_towards(const Affine& affine, std::string_view codes) {
  constexpr std::string_view kDirections = "LRPAIS";  // against and along each axis of the world
  constexpr double kTie = 1e-12;
  const std::array<double, 3> lengths = voxel_lengths(affine);
  Frame units;
  for (int axis = 0; axis < 3; ++axis) units[axis] = axis_of(affine, axis) * (1 / lengths[axis]);
  const std::optional<Frame> frame = without_shear(units);
  if (!frame) return std::nullopt;
  const auto share = [&](int axis, std::size_t place) {
    const std::size_t direction = kDirections.find(codes[place]);
    const Vector3& own = (*frame)[axis];
    return std::array{own.x, own.y, own.z}.at(direction / 2) * (direction % 2 == 0 ? -1 : 1);
  };
  // Places in the order of the world's axes, which settles ties.
  std::vector<std::size_t> free{0, 1, 2};
  std::ranges::sort(free, {}, [&](std::size_t place) { return kDirections.find(codes[place]); });
  const auto nearest = [&](int axis) {
    return *std::ranges::max_element(free, [&](std::size_t one, std::size_t other) {
      return std::abs(share(axis, one)) + kTie < std::abs(share(axis, other));
    });
  };
  // The axis that is nearest to one of the world's chooses first.
  std::array order{0, 1, 2};
  std::ranges::stable_sort(order, {},
                           [&](int axis) { return -std::round(std::abs(share(axis, nearest(axis))) / kTie); });
  std::array<int, 3> from{};
  std::array<bool, 3> reversed{};
  for (const int axis : order) {
    const std::size_t place = nearest(axis);
    from[place] = axis;
    reversed[axis] = share(axis, place) < 0;
    std::erase(free, place);
  }
  return Turn{{from[0], from[1], from[2]}, reversed};
}

double resampled_count(Index count, double own, double wanted) {
  return std::max(1.0, round_half_up(static_cast<double>(count) * own / wanted));
}

Layout turned(const Layout& volume, const Turn& turn) {
  const Selection all = all_of(volume.extent);
  std::array<double, 3> first{};
  std::array<double, 3> steps{};
  for (int axis = 0; axis < 3; ++axis) {
    first[axis] = turn.reversed[axis] ? static_cast<double>(all[axis].count - 1) : 0;
    steps[axis] = turn.reversed[axis] ? -1 : 1;
  }
  Layout result = regridded(volume, turn.of(volume.extent), turn.axes.to_slab(std::array{0, 1, 2}), first,
                            turn.axes.to_slab(steps));
  result.spacing = turn.axes.to_slab(volume.spacing);
  result.last_change = std::make_shared<GridChange>(GridChange{volume, turn});
  return result;
}

Layout sampled(const Layout& volume, const Sampling& sampling) {
  std::array<double, 3> first{};
  std::array<double, 3> steps{};
  for (int axis = 0; axis < 3; ++axis) {
    const AxisSampling& own = sampling.axes[axis];
    first[axis] = own.centre - 0.5 * static_cast<double>(own.count - 1) * own.step;
    steps[axis] = own.step;
  }
  Layout result = regridded(volume, sampling.extent(), {0, 1, 2}, first, steps);
  result.spacing = voxel_lengths(result.affine);
  result.last_change = std::make_shared<GridChange>(GridChange{volume, sampling});
  return result;
}

}  // namespace tomobatch
