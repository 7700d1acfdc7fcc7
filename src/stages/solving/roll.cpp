// The stages that `geometry.roll` implies: one that turns the frames upright before a solver, and one that leans them
// after `project`. So the projectors never see a roll.
#include <numeric>

#include "algorithms/center.hpp"
#include "algorithms/lean.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

constexpr double kDegree = std::numbers::pi / 180;

/// Turns frames about the axis as the job gives it, or as it is found.
class Roll final : public Stage {
 public:
  Roll(const PlanContext& context, bool leans)
      : Stage(context.input),
        aspect_(context.geometry.pixel_aspect(context.input)),
        finds_center_(!leans && context.geometry.finds_center),
        suffix_(context.suffix) {
    const ScanSpec& geometry = context.geometry;
    const Extent made = context.input.as_made().extent;
    const auto [columns, views, rows] = context.input.part_kept();
    const std::vector<double>& trials = geometry.trial_centers;
    const double center = leans || trials.empty()
                              ? geometry.center.value_or(0.5 * static_cast<double>(made.columns - 1))
                              : std::reduce(trials.begin(), trials.end()) / static_cast<double>(trials.size());
    given_ = {columns.place_of(center),
              rows.place_of(geometry.center_row.value_or(0.5 * static_cast<double>(made.slices - 1))),
              (leans ? -kDegree : kDegree) * geometry.roll};
    if (finds_center_ || geometry.finds_roll) plan_search(context);
    traits_.margin = margin_for(std::max(std::abs(given_.roll), most_roll_));
    traits_.allows_margins = true;
    // The rays that the solver is to leave out are those of the detector.
    if (!leans && context.settings.has("sinogram_mask"))
      traits_.sides.push_back(context.side_file("sinogram_mask", context.input));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return output().extent.with_slices(load.output + (traits_.rounds > 0 ? 2 : 0)).bytes();
  }

  Tally gather(Device& device, const Piece& piece) const override {
    Tally tally{.parts = finder().evidence(device, {piece.data, piece.slices.first})};
    if (finds_center_)
      tally.parts.merge(center_evidence(device, scan_, piece.data, piece.slices.first, output().extent.slices));
    return tally;
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    Device& device = context.device;
    for (Piece* piece : pieces) {
      const Axis axis = traits_.rounds > 0 ? found_for(*piece) : given_;
      if (!piece->sides.empty()) device.apply(piece->data, ops::KeepFinite{piece->sides[0].field_or(1), NAN});
      Slab turned = device.make_slab(output().extent.with_slices(piece->wanted.count));
      device.apply(turned, turn_about(axis, aspect_, piece->data, piece->slices.first, piece->wanted.first));
      piece->data = std::move(turned);
    }
  }

  /// A roll that is given is the solver's to report.
  std::vector<Attribute> attributes(const Tally& yield) const override {
    if (most_roll_ == 0) return {};
    std::vector<double> rolls(output().volumes());
    for (const auto& [volume, found] : yield.parts) rolls[volume] = found[0];
    return {{"/", "roll" + suffix_, rolls}};
  }

 private:
  void plan_search(const PlanContext& context) {
    std::vector<std::string> left_to_the_solver;
    scan_ = context.geometry.for_projections(context.input, left_to_the_solver);
    traits_.rounds = 1;
    if (!context.geometry.finds_roll) return;
    if (!has_opposite_views(scan_) || output().extent.slices < LeanFinder::kLeastRows) {
      throw MismatchError(context.geometry.place +
                          ": 'roll: auto' needs 16 columns, 8 rows, and angles that cover 175 degrees or more. Give "
                          "the roll in degrees");
    }
    // Slabs overlap by what the largest roll takes, so a wide detector has a smaller one.
    constexpr double kRisingRows = 96;
    most_roll_ = std::clamp(kRisingRows * aspect_ / scan_.columns, 2 * kDegree, 10 * kDegree);
  }

  Index margin_for(double roll) const {
    const auto farthest = [](double pivot, Index count) {
      return std::max(pivot, static_cast<double>(count - 1) - pivot);
    };
    const Extent extent = output().extent;
    const double rise = farthest(finds_center_ ? 0 : given_.column, extent.columns) * std::sin(roll) / aspect_ +
                        farthest(given_.row, extent.slices) * (1 - std::cos(roll));
    return static_cast<Index>(std::min(rise + 2, static_cast<double>(extent.slices - 1)));
  }

  LeanFinder finder() const { return {scan_, output().extent.slices, aspect_, 256}; }

  Axis found_for(Piece& piece) const {
    const Evidence& evidence = piece.tallies[0].parts;
    Axis start = given_;
    if (finds_center_) {
      start.column = best_center(scan_, {evidence.lower_bound(0), evidence.end()}).column;
      if (scan_.beam != Beam::cone) start.row = 0.5 * static_cast<double>(output().extent.slices - 1);
    }
    const auto [found, doubt] = finder().find(evidence, start, most_roll_);
    const double column = found.column + (given_.row - found.row) * aspect_ * std::tan(found.roll);
    Axis axis{finds_center_ ? std::clamp(column, 0.0, scan_.columns - 1.0) : given_.column, given_.row, found.roll};
    if (most_roll_ == 0) return axis;
    const double degrees = std::trunc(1000 * found.roll / kDegree) / 1000;
    axis.roll = kDegree * degrees;
    piece.yield.parts[piece.volume] = {degrees};
    if (!doubt.empty()) piece.note("roll: " + doubt + ". Check the result, or give it in degrees", Piece::kUncounted);
    return axis;
  }

  double aspect_;
  bool finds_center_;
  std::string suffix_;
  Axis given_;
  Scan scan_;             // if anything is searched for
  double most_roll_ = 0;  // if the roll is
};

template <bool kLeans>
std::unique_ptr<Stage> plan_roll(const PlanContext& context) {
  return std::make_unique<Roll>(context, kLeans);
}

}  // namespace

const StageType& roll_type(bool leans) {
  static const std::array types{StageType{.name = "(roll)", .plan = plan_roll<false>, .is_implied = true},
                                StageType{.name = "(roll)", .plan = plan_roll<true>, .is_implied = true}};
  return types[leans ? 1 : 0];
}

}  // namespace tomobatch
