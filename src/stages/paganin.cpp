#include "algorithms/paganin.hpp"

#include <fmt/format.h>

#include "backend/slabs.hpp"
#include "stages/registry.hpp"
#include "stages/transmission_flaws.hpp"

namespace tomobatch {
namespace {

PaganinFilter filter_for(const PlanContext& context) {
  constexpr double kMicrometresAtOneKev = 1.239841984e-3;
  const Settings& settings = context.settings;
  const double wavelength = kMicrometresAtOneKev / settings.number("energy_kev") / context.input.micrometres;
  const double magnification = context.geometry.magnification();
  const double decay = std::sqrt(wavelength * settings.number("distance") / magnification *
                                 settings.number("delta_beta") / (4 * std::numbers::pi));
  const auto [columns, views, rows] = context.input.part_kept();
  const auto [across, up] = context.geometry.pitches(context.input);
  const double decay_columns = decay * magnification / (across * static_cast<double>(columns.factor));
  const double decay_rows = decay * magnification / (up * static_cast<double>(rows.factor));

  const std::string units = fmt::format(
      "the pitch is {:.4g} and the distance {:.4g}, in units of {:g} mm. Check those and geometry.pixel_size", across,
      settings.number("distance"), context.input.micrometres / 1000);
  if (const double most = std::max(decay_columns, decay_rows); !(most <= PaganinFilter::kLongestDecay)) {
    context.mismatch("distance",
                     fmt::format("the filter would blur over {:.4g} pixels, above the limit of {}: {}, or bin", most,
                                 PaganinFilter::kLongestDecay, units));
  } else if (most < 0.05 && most > 0) {
    context.warnings.push_back(
        fmt::format("{}: the filter changes next to nothing: {}", settings.place("distance"), units));
  }
  // The recipe has the geometry only if the job projects.
  context.use.notes.push_back(fmt::format("paganin over {:.9g} x {:.9g} pixels", decay_columns, decay_rows));
  return {context.input.extent, decay_columns, decay_rows};
}

class Paganin final : public TakesTransmission {
 public:
  explicit Paganin(const PlanContext& context) : TakesTransmission(context.input), filter_(filter_for(context)) {
    traits_.margin = filter_.reach();
    traits_.work_per_slice.shared = static_cast<double>(output().extent.cells()) * kUpdatesForValue;
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return std::max(filter_.working_bytes(load.input, load.output), output().extent.with_slices(load.output).bytes());
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const Range wanted = piece->wanted.within(piece->slices);
      filter_.apply(context.device, piece->data, wanted);
      if (piece->wanted != piece->slices) piece->data = copy_of(context.device, piece->data.slices(wanted));
    }
  }

 private:
  static constexpr double kUpdatesForValue = 500;  // that take as long

  PaganinFilter filter_;
};

}  // namespace

StageType paganin_type() {
  const auto number = [](const char* key, const char* help, double least) {
    return Parameter{.key = key, .type = Type::number, .help = help, .required = true, .least = least};
  };
  return {.name = "paganin",
          .summary =
              "Phase retrieval for one material, on transmission before minus_log: filters each frame by 1 / (1 + pi "
              "wavelength distance delta_beta f^2).",
          .parameters = {number("delta_beta", "The material's ratio of delta to beta", 0),
                         number("energy_kev", "Of the photons", kPositive),
                         number("distance",
                                "From sample to detector, in the unit of pixel_size: the header's, or else millimetres",
                                0)},
          .plan = plan_stage<Paganin>,
          .takes = Domain::projections};
}

}  // namespace tomobatch
