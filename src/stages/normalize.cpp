#include "stages/registry.hpp"

namespace tomobatch {
namespace {

Slab mean_frame(Device& device, const Slab& frames) {
  if (!frames) return {};
  Slab mean = device.make_slab({frames.extent.columns, 1, frames.extent.slices});
  device.apply(mean, ops::MeanOfLines{frames.values, frames.extent});
  return mean;
}

class Normalize final : public Stage {
 public:
  explicit Normalize(const StageContext& context) : Stage(context.input) {
    add_side_file(context.frames("flats"));
    add_side_file(context.frames("darks"));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Index slices, bool /*several*/) const override {
    return 2 * Extent{output().extent.columns, 1, slices}.bytes();
  }

  void run(Workshop& workshop, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const Slab flat = mean_frame(workshop.device, piece->sides[0]);
      const Slab dark = mean_frame(workshop.device, piece->sides[1]);
      piece->note("normalize: detector pixels whose flat is not above their dark, set to 1",
                  workshop.device.apply(piece->data, ops::Normalize{flat.field(), dark.field_or(0)}));
    }
  }
};

}  // namespace

StageType normalize_type() {
  return {
      .name = "normalize",
      .summary = "Flat-field correction: (p - mean dark) / (mean flat - mean dark).",
      .parameters = {{.key = "flats",
                      .type = Type::file,
                      .help = "Frames with the beam and no object, with the input's axes",
                      .required = true},
                     {.key = "darks", .type = Type::file, .help = "Frames without the beam; zero if there are none"}},
      .plan = plan_stage<Normalize>,
      .takes_projections = true};
}

}  // namespace tomobatch
