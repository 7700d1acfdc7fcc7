#include "plan/item_geometry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "geometry/scan_keys.hpp"

namespace tomobatch {
namespace {

bool are_close(double one, double other, double share) { return std::abs(one - other) <= share * std::abs(other); }

std::string as_typed(double column, double row) {
  return column == row ? fmt::format("{:.9g}", column) : fmt::format("[{:.9g}, {:.9g}]", column, row);
}

}  // namespace

ScanSpec geometry_for(const Job& job, const InputFile& input, InputUse& use, std::vector<std::string>& warnings) {
  ScanSpec geometry = job.scan;
  if (geometry.angles || !job.uses_geometry()) return geometry;
  use.take(input, "angles", warnings);
  const bool are_sound = std::ranges::all_of(input.degrees, [](double angle) { return std::isfinite(angle); });
  if (input.degrees.empty() || !are_sound) {
    throw MismatchError(fmt::format("{}: {} holds {}. Set geometry.angles, such as {{start: 0, stop: 180}}",
                                    geometry.place, input.path.string(),
                                    are_sound ? "no angles" : "angles that are not finite"));
  }
  using Unit = AngleSpec::Unit;
  const Unit unit = input.were_radians ? Unit::stated : has_own_radians(job.geometry) ? Unit::radians : Unit::degrees;
  geometry.angles = AngleSpec{.listed = input.degrees, .place = input.path.string() + ": its angles", .unit = unit};
  for (double& angle : geometry.angles->listed) angle *= unit == Unit::radians ? 180 / std::numbers::pi : 1;
  if (input.were_radians && has_own_radians(job.geometry)) use.notes.emplace_back("radians converted once");
  return geometry;
}

void settle_pitch(const Job& job, InputFile& input, InputUse& use, std::vector<std::string>& warnings) {
  const std::array axes{input.array.axes.column, input.array.axes.slice};
  const bool solves = job.domain == Domain::projections && job.uses_geometry();
  // A fan's or cone's pitch is that at the detector, and the solver divides it by the magnification.
  for (int which = 0;
       which < 2 && (solves || job.has_stage("paganin")) && input.detector_pitch && job.scan.beam != Beam::parallel;
       ++which) {
    const double pitch = input.spacing[axes[which]] * job.scan.magnification();
    const double own = (*input.detector_pitch)[which];
    input.set_spacing(axes[which], are_close(own, pitch, 1e-3) ? own : pitch);
  }
  const std::array<double, 3> first = input.first_spacing.value_or(input.spacing);
  const auto is_new = [&](int axis) { return !are_close(input.spacing[axis], first[axis], 1e-6); };
  if (!is_new(0) && !is_new(1) && !is_new(2)) return;
  if (!solves) return use.notes.push_back(fmt::format("voxels of {:.6g}", fmt::join(input.spacing, " x ")));
  if (!job.scan.pixel_size.empty() || (!is_new(axes[0]) && !is_new(axes[1]))) return;
  use.notes.emplace_back("pitch as stated");
  warnings.push_back(
      fmt::format("{}: the input's header gives a pitch of {} mm, which release 0.1 did not take. For its result, set "
                  "'pixel_size: {}'; any pixel_size ends this warning",
                  job.scan.place, as_typed(input.spacing[axes[0]], input.spacing[axes[1]]),
                  as_typed(first[axes[0]], first[axes[1]])));
}

}  // namespace tomobatch
