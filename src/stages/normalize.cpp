#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// As one line a slice, binned like the data.
Slab mean_frame(Device& device, const Slab& frames, Extent data) {
  if (!frames) return {};
  Slab mean = device.make_slab({frames.extent.columns, 1, frames.extent.slices});
  device.apply(mean, ops::MeanOfLines{frames.values, frames.extent});
  if (mean.extent == Extent{data.columns, 1, data.slices}) return mean;
  Slab binned = device.make_slab({data.columns, 1, data.slices});
  device.apply(binned, ops::BlockMean{mean, static_cast<int>(mean.extent.columns / data.columns), 1,
                                      static_cast<int>(mean.extent.slices / data.slices)});
  return binned;
}

class Normalize final : public Stage {
 public:
  explicit Normalize(const PlanContext& context)
      : Stage(context.input),
        flat_level_(static_cast<float>(context.settings.optional_number("flats").value_or(NAN))),
        dark_level_(static_cast<float>(context.settings.optional_number("darks").value_or(0))) {
    traits_.may_overflow = context.settings.name();
    traits_.keeps_lines_apart = true;
    traits_.sides.push_back(context.frames("flats", context.item.flats));
    traits_.sides.push_back(context.frames("darks", context.item.darks));
    if (!traits().sides[0] && std::isnan(flat_level_))
      context.mismatch("flats",
                       "is missing, and the input holds none. Name a file of frames with the beam and no object");
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    const auto [columns, lines, rows] = output().part_kept();
    return (2 + columns.factor * rows.factor) * Extent{columns.count, 1, load.input}.bytes();
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const Slab flat = mean_frame(context.device, piece->sides[0], piece->data.extent);
      const Slab dark = mean_frame(context.device, piece->sides[1], piece->data.extent);
      piece->note(
          "normalize: detector pixels whose flat is not above their dark, set to 1",
          context.device.apply(piece->data, ops::Normalize{flat.field_or(flat_level_), dark.field_or(dark_level_)}));
    }
  }

 private:
  float flat_level_;
  float dark_level_;
};

void check_normalize(const Settings& settings, Mistakes& mistakes) {
  if (const std::optional<double> flat = settings.optional_number("flats");
      flat && *flat <= settings.optional_number("darks").value_or(0))
    mistakes.add(settings, "flats", "the level with the beam must be above that without it");
}

}  // namespace

StageType normalize_type() {
  return {.name = "normalize",
          .summary = "Flat-field correction: (p - mean dark) / (mean flat - mean dark).",
          .parameters = {{.key = "flats",
                          .type = Type::frames,
                          .help = "Frames with the beam and no object, a scan that has such, or their level; needed "
                                  "unless the input has its own"},
                         {.key = "darks",
                          .type = Type::frames,
                          .help = "The same without the beam; the input's own if absent, or else zero"}},
          .plan = plan_stage<Normalize>,
          .check = check_normalize,
          .takes = Domain::projections};
}

}  // namespace tomobatch
