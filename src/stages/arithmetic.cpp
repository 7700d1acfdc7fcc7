#include <fmt/format.h>

#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// One number for all components, or one for each: the channels of a pixel, the volumes, or the steps of the last axis.
class ComponentValues {
 public:
  ComponentValues(const PlanContext& context, std::string_view key) : values_(context.settings.numbers(key)) {
    const Layout& data = context.input;
    const Index count = std::ssize(values_);
    by_channel_ = data.channels() > 1;
    const Index components = by_channel_ ? data.channels() : data.volumes();
    if (count != 1 && count != components && (by_channel_ || data.outer.empty() || count != data.outer.back()))
      context.mismatch(
          key, fmt::format("there are {} numbers, but the data has {} components. Give one, or one for each", count,
                           components));
    volumes_each_ = ceil_div(data.volumes(), count);
  }

  float of(const Piece& piece) const {
    return static_cast<float>(values_[values_.size() == 1 ? 0
                                      : by_channel_       ? piece.channel
                                                          : piece.volume / volumes_each_]);
  }

 private:
  std::vector<double> values_;
  bool by_channel_;
  Index volumes_each_;
};

class Multiply final : public Stage {
 public:
  explicit Multiply(const PlanContext& context) : Stage(context.input) {
    traits_.may_overflow = context.settings.name();
    traits_.sides.push_back(context.side_file("by", output()));
    if (!traits().sides[0]) factors_.emplace(context, "by");
    traits_.keeps_lines_apart = factors_.has_value();
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces)
      context.device.apply(piece->data,
                           ops::Multiply{factors_ ? Field::uniform(factors_->of(*piece)) : piece->sides[0].field()});
  }

 private:
  std::optional<ComponentValues> factors_;
};

class Fill final : public Stage {
 public:
  explicit Fill(const PlanContext& context) : Stage(context.input), values_(context, "value") {
    traits_.sides.push_back(context.side_file("mask", output()));
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces)
      context.device.apply(piece->data, ops::Fill{values_.of(*piece), piece->sides[0].field_or(1)});
  }

 private:
  ComponentValues values_;
};

template <bool kToAttenuation>
class Hounsfield final : public Stage {
 public:
  explicit Hounsfield(const PlanContext& context)
      : Stage(context.input), water_(context.settings.number("water") * context.input.micrometres / 1000) {
    traits_.may_overflow = context.settings.name();
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      if (kToAttenuation) {
        // In two steps, so that air is exactly zero.
        context.device.apply(piece->data, ops::Rescale{1, 1000, 0});
        context.device.apply(piece->data, ops::Rescale{static_cast<float>(water_ / 1000)});
      } else {
        context.device.apply(piece->data, ops::Rescale{static_cast<float>(1000 / water_), -1000});
      }
    }
  }

 private:
  double water_;  // per unit of length of the data
};

constexpr std::size_t kMostComponents = 100'000;

Parameter water_parameter() {
  return {.key = "water",
          .type = Type::number,
          .help = "Water's attenuation per millimetre; it is converted if the header has another unit",
          .fallback = "0.0192",
          .least = kPositive};
}

}  // namespace

StageType hu_to_attenuation_type() {
  return {.name = "hu_to_attenuation",
          .summary = "max(0, water (1 + HU / 1000)).",
          .parameters = {water_parameter()},
          .plan = plan_stage<Hounsfield<true>>};
}

StageType attenuation_to_hu_type() {
  return {.name = "attenuation_to_hu",
          .summary = "1000 (attenuation / water - 1).",
          .parameters = {water_parameter()},
          .plan = plan_stage<Hounsfield<false>>};
}

StageType multiply_type() {
  return {.name = "multiply",
          .summary = "Multiplies each voxel.",
          .parameters = {{.key = "by",
                          .type = Type::number_or_file,
                          .help = "One number, one for each component, or an image",
                          .required = true,
                          .most_entries = kMostComponents,
                          .takes_saved = true}},
          .plan = plan_stage<Multiply>,
          .takes_channels = true};
}

StageType fill_type() {
  return {.name = "fill",
          .summary = "Sets voxels to a value.",
          .parameters = {{.key = "value",
                          .type = Type::number,
                          .help = "One number, or one for each component",
                          .required = true,
                          .most_entries = kMostComponents},
                         {.key = "mask", .type = Type::file, .help = "Only the voxels that it keeps are set"}},
          .plan = plan_stage<Fill>,
          .takes_channels = true};
}

}  // namespace tomobatch
