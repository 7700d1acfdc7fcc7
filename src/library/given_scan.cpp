#include "library/given_scan.hpp"

#include <fmt/format.h>

#include <cmath>

#include "geometry/scan_keys.hpp"
#include "library/given_options.hpp"
#include "library/tensors.hpp"
#include "stages/solving/reconstruction.hpp"

namespace tomobatch {
namespace {

std::vector<double> vectors_in(const Options& options) {
  const auto* numbers = std::get_if<std::vector<double>>(&options.at("vectors"));
  if (numbers == nullptr || numbers->empty() || numbers->size() % 12 != 0 ||
      !std::ranges::all_of(*numbers, [](double number) { return std::isfinite(number); }))
    throw JobError("expected a list with 12 finite numbers for each view");
  return *numbers;
}

void check_sizes(const Settings& given, const ScanSpec& spec, Mistakes& mistakes) {
  if (!spec.angles || (spec.angles->listed.empty() && !spec.angles->count))
    mistakes.add(given, "angles", "expected a list of degrees, or 'stop' with 'count'");
  if (!spec.trial_centers.empty()) mistakes.add(given, "center", "expected one column, or auto");
  const bool is_cone = spec.beam == Beam::cone;
  if (!is_cone && spec.detector_size.size() == 2)
    mistakes.add(given, "detector_size", "expected the columns alone: only a cone beam has rows of its own");
  if (spec.detector_size.size() < (is_cone ? 2 : 1) && spec.volume_size.size() < (is_cone ? 3 : 1)) {
    mistakes.add(given, "detector_size",
                 is_cone ? "a cone needs its columns and rows, or a volume_size with x, y and z"
                         : "is missing. Give it, or volume_size");
  }
}

}  // namespace

const ParameterTable& GivenScan::keys() {
  static const ParameterTable table = [] {
    ParameterTable all = geometry_keys();
    all.push_back(precision_parameter());
    return all;
  }();
  return table;
}

GivenScan::GivenScan(const Options& options) {
  if (const auto angles = options.find("angles"); angles != options.end()) {
    if (const auto* list = std::get_if<std::vector<double>>(&angles->second); list == nullptr || list->empty())
      throw JobError("angles: expected the angle of each view, in degrees");
  }
  Mistakes mistakes;
  const GivenOptions given(options, keys(), "geometry", mistakes);
  const Settings& settings = given.settings();
  const std::filesystem::path no_folder;
  const OwnFile no_file = [](const Value& /*typed*/, const std::string& /*field*/) -> std::optional<std::string> {
    throw JobError("give the angles themselves, in degrees");
  };
  const auto vectors = [&](const std::filesystem::path& /*file*/) { return vectors_in(options); };
  spec_ = read_geometry(settings,
                        {.folder = no_folder,
                         .own_file = no_file,
                         .read_vectors = vectors,
                         .report = [&](const auto&... message) { mistakes.add(message...); }},
                        mistakes);
  mistakes.raise();
  check_sizes(settings, spec_, mistakes);
  mistakes.raise();

  if (AngleSpec& angles = spec_.angles.value(); angles.unit == AngleSpec::Unit::listed)
    angles.unit = AngleSpec::Unit::array;
  precision_name_ = settings.text("precision");
  precision_ = precision_of(settings);
  detector_ = covering_detector();
  scan_ = spec_.for_projections(layout(detector_.slices), warnings_);
}

Extent GivenScan::covering_detector() const {
  // The voxels' size follows from the pitch, and so does not depend on how large this first guess is.
  const AngleSpec& angles = spec_.angles.value();
  const auto size = [&](std::size_t axis) {
    return axis < spec_.detector_size.size() ? static_cast<Index>(spec_.detector_size[axis]) : 1;
  };
  const Layout guess{.domain = Domain::projections,
                     .extent = {size(0), angles.listed.empty() ? *angles.count : std::ssize(angles.listed), size(1)}};
  if (guess.extent.cells() > kMostCells)
    throw JobError(fmt::format("{}: a sinogram would have over {} rays", spec_.place, kMostCells));
  std::vector<std::string> ignored;
  ScanSpec with_pitch = spec_;
  const auto [across, up] = spec_.pitches(guess);
  with_pitch.pixel_size = {across, up};
  return with_pitch.projections_of(spec_.volume_of(spec_.for_projections(guess, ignored), guess)).extent;
}

const Scan& GivenScan::fixed_scan() const {
  if (spec_.finds_center || spec_.finds_roll)
    throw JobError(spec_.place + ": only a solver can find a center or roll of 'auto'. To project, give the number");
  return scan_;
}

Sizes GivenScan::volume_shape() const {
  return couples_slices() ? Sizes{scan_.nz, scan_.ny, scan_.nx} : Sizes{scan_.ny, scan_.nx};
}

Sizes GivenScan::scan_shape() const {
  const auto [columns, views, rows] = detector_;
  return couples_slices() ? Sizes{rows, views, columns} : Sizes{views, columns};
}

Sizes GivenScan::result_shape(const Sizes& input, Domain from) const {
  return from == Domain::volume ? mapped_shape(input, volume_shape(), scan_shape())
                                : mapped_shape(input, scan_shape(), volume_shape());
}

Layout GivenScan::layout(Index rows) const {
  return {.domain = Domain::projections, .extent = detector_.with_slices(rows)};
}

}  // namespace tomobatch
