#include <fmt/format.h>

#include "backend/slabs.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

constexpr std::array kAxisKeys{"x", "y", "z"};

/// Crops or bins.
class Select final : public Stage {
 public:
  Select(const Layout& input, const Selection& selection) : Stage(input.selected(selection)), selection_(selection) {
    if (output().extent.slices != input.extent.slices) traits_.flow = Flow::disjoint;
    traits_.may_repeat = true;
    if (!bins()) traits_.box = {selection[0].covered(), selection[1].covered(), selection[2].covered()};
  }

  Range needs(Range wanted) const override {
    return {selection_[2].first + wanted.first * selection_[2].factor, wanted.count * selection_[2].factor};
  }
  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return output().extent.with_slices(load.output).bytes();
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    const auto factor = [&](int axis) { return static_cast<int>(selection_[axis].factor); };
    for (Piece* piece : pieces) {
      Slab kept = context.device.make_slab(output().extent.with_slices(piece->wanted.count));
      if (bins()) {
        context.device.apply(kept, ops::BlockMean{piece->data, factor(0), factor(1), factor(2)});
      } else {
        context.device.apply(kept, ops::Shifted{piece->data, selection_[0].first, selection_[1].first, 0});
      }
      piece->data = std::move(kept);
    }
  }

 private:
  bool bins() const { return selection_[0].factor * selection_[1].factor * selection_[2].factor > 1; }

  Selection selection_;
};

std::unique_ptr<Stage> plan_crop(const PlanContext& context) {
  Selection in_file = context.input.axes.to_file(all_of(context.input.extent));
  for (int axis = 0; axis < 3; ++axis) {
    const std::vector<double> ends = context.settings.numbers(kAxisKeys[axis]);
    if (ends.empty()) continue;
    if (ends[1] > static_cast<double>(in_file[axis].count))
      context.mismatch(kAxisKeys[axis], fmt::format("[{}, {}] passes the end of the data, which has {} there", ends[0],
                                                    ends[1], in_file[axis].count));
    in_file[axis] = {static_cast<Index>(ends[0]), 1, static_cast<Index>(ends[1] - ends[0])};
  }
  return std::make_unique<Select>(context.input, context.input.axes.to_slab(in_file));
}

void check_crop(const Settings& settings, Mistakes& mistakes) {
  for (const char* key : kAxisKeys) {
    if (const std::vector<double> ends = settings.numbers(key);
        !ends.empty() && (ends.size() != 2 || ends[0] >= ends[1]))
      mistakes.add(settings, key, "expected [from, to], with the second above the first. [5, 6] keeps index 5 alone");
  }
}

std::unique_ptr<Stage> plan_bin(const PlanContext& context) {
  const Layout& input = context.input;
  const std::vector<double> given = context.settings.numbers("factor");
  const bool by_axis = given.size() == 3;
  const std::array<double, 3> factors =
      by_axis ? input.axes.to_slab(std::array{given[0], given[1], given[2]})
              : std::array{given[0], input.domain == Domain::volume ? given[0] : 1, given[0]};
  Selection selection = all_of(input.extent);
  for (int axis = 0; axis < 3; ++axis) {
    const Index factor = std::min(static_cast<Index>(factors[axis]), selection[axis].count);
    selection[axis] = {0, factor, selection[axis].count / factor};
  }
  return std::make_unique<Select>(input, selection);
}

void check_bin(const Settings& settings, Mistakes& mistakes) {
  if (settings.numbers("factor").size() == 2)
    mistakes.add(settings, "factor", "expected one number, or three for i, j and k");
}

}  // namespace

StageType crop_type() {
  const auto axis = [](const char* key, const char* help) {
    return Parameter{.key = key, .type = Type::integer, .help = help, .least = 0, .most = 2e9, .most_entries = 2};
  };
  return {.name = "crop",
          .summary = "Keeps a box. The affine follows, and so do the geometry and the flats of projections.",
          .parameters = {axis("x", "[from, to) along i; all if absent"), axis("y", "Along j"), axis("z", "Along k")},
          .plan = plan_crop,
          .check = check_crop,
          .takes_channels = true};
}

StageType bin_type() {
  return {.name = "bin",
          .summary =
              "Means of blocks; what fills no block at the end of an axis is dropped. The affine follows, and so do "
              "the geometry and the flats of projections.",
          .parameters = {{.key = "factor",
                          .type = Type::integer,
                          .help = "[i, j, k], or one for all; of projections, one leaves the angles alone",
                          .required = true,
                          .least = 1,
                          .most = 10000,
                          .most_entries = 3}},
          .plan = plan_bin,
          .check = check_bin,
          .takes_channels = true};
}

}  // namespace tomobatch
