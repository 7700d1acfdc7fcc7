#include <fmt/format.h>

#include "algorithms/exposure.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// The input's own flats from before its views and, if the job asks for them, from after.
std::array<std::optional<StoredArray>, 2> own_flats(const PlanContext& context) {
  const InputFile& item = context.item;
  if (!context.settings.has("flats_after")) return {item.flats};
  const bool takes_own = context.settings.text("flats_after") == "own";
  if (takes_own) context.use.take(item, "flats", context.warnings);
  if (takes_own && (!item.flats || item.flats_after == 0)) {
    context.mismatch("flats_after",
                     fmt::format("{} has no flats after its views, as an NXtomo may. Name a file", item.path.string()));
  }
  if (!item.flats || item.flats_after == 0) return {item.flats};
  const Extent all = item.flats->extent();
  const auto part = [&](Range frames) {
    return frames.count == 0 ? std::nullopt
                             : std::optional(item.flats->box({{{0, all.columns}, frames, {0, all.slices}}}));
  };
  const Index earlier = all.lines - item.flats_after;
  return {part({0, item.flats_before > 0 ? item.flats_before : earlier}), part({earlier, item.flats_after})};
}

class Normalize final : public Stage {
 public:
  explicit Normalize(const PlanContext& context)
      : Stage(context.input),
        takes_median_(context.settings.text("average") == "median"),
        drifts_(context.settings.has("flats_after")),
        air_(context.settings.integer("air")) {
    traits_.may_overflow = context.settings.name();
    traits_.keeps_lines_apart = !drifts_;
    traits_.allows_margins = true;
    const auto [before, after] = own_flats(context);
    for (const auto& [key, own] : {std::pair("flats", before), {"darks", context.item.darks}, {"flats_after", after}}) {
      levels_.push_back(static_cast<float>(context.settings.optional_number(key).value_or(0)));
      traits_.sides.push_back(std::ssize(levels_) <= kFlatsAfter || drifts_ ? context.frames(key, own) : std::nullopt);
    }
    traits_.inspects = traits_.sides[kDarks].has_value();
    if (!traits().sides[kFlats] && !context.settings.optional_number("flats"))
      context.mismatch("flats",
                       "is missing, and the input holds none. Name a file of frames with the beam and no object");
    if (2 * Index{air_} > output().extent.columns)
      context.mismatch(
          "air", fmt::format("{} on each side are more than the data's {} columns", air_, output().extent.columns));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    const auto [columns, lines, rows] = output().part_kept();
    return ((drifts_ ? 3 : 2) + columns.factor * rows.factor) * Extent{columns.count, 1, load.input}.bytes() +
           (air_ > 0 ? Extent{lines.count, 1, load.input}.bytes() : 0);
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      divide_by_flats(context.device, *piece);
      if (air_ > 0) divide_by_air(context.device, *piece);
    }
  }

  Evidence inspect(Device& device, const Piece& piece) const override {
    Evidence evidence;
    for (const Index row : RowSample(output().extent.slices, 4).within(piece.own)) {
      const Range slice{row - piece.slices.first, 1};
      const Frame flat = frame_of(device, piece, kFlats, slice);
      const Frame dark = frame_of(device, piece, kDarks, slice);
      // A median is not moved by a few frames.
      const SlabView darks = takes_median_ ? SlabView() : frames_for(piece, kDarks, slice).slices({0, 1});
      evidence[row] = dark_evidence(device, piece.data.slices(slice), darks, flat.field, dark.field);
    }
    return evidence;
  }

  std::vector<std::string> flaws(const Evidence& evidence, const Tally& /*yield*/) const override {
    if (!shows_lit_darks(evidence)) return {};
    return {"the darks seem to have been taken with the beam on. Set normalize.darks to others, or to their level"};
  }

 private:
  enum Frames { kFlats, kDarks, kFlatsAfter };

  /// One line a slice.
  struct Frame {
    Slab values;
    Field field;
  };

  SlabView frames_for(const Piece& piece, Frames which, Range slices) const {
    const Index thickness = piece.sides[which].extent.slices / piece.slices.count;
    return piece.sides[which].slices({slices.first * thickness, slices.count * thickness});
  }

  /// The average, binned like the data.
  Frame frame_of(Device& device, const Piece& piece, Frames which, Range slices) const {
    if (!piece.sides[which]) return {{}, Field::uniform(levels_[which])};
    const SlabView frames = frames_for(piece, which, slices);
    Slab average = device.make_slab({frames.extent.columns, 1, frames.extent.slices});
    device.apply(average,
                 takes_median_ ? ops::Any(ops::MedianOfLines{frames}) : ops::MeanOfLines{frames.values, frames.extent});
    if (const Extent wanted{output().extent.columns, 1, slices.count}; average.extent != wanted) {
      Slab binned = device.make_slab(wanted);
      device.apply(binned, ops::BlockMean{average, static_cast<int>(average.extent.columns / wanted.columns), 1,
                                          static_cast<int>(average.extent.slices / wanted.slices)});
      average = std::move(binned);
    }
    const Field field = average.field();
    return {std::move(average), field};
  }

  void divide_by_flats(Device& device, Piece& piece) const {
    const Range all{0, piece.slices.count};
    const Frame flat = frame_of(device, piece, kFlats, all);
    const Frame dark = frame_of(device, piece, kDarks, all);
    const Frame last = frame_of(device, piece, kFlatsAfter, all);
    const Blocks views = output().part_kept()[1];
    const auto steps = static_cast<double>(std::max<Index>(1, output().as_made().extent.lines - 1));
    const auto op_from = [&](Index first) -> ops::Any {
      const ops::Normalize plain{flat.field.from_slice(first), dark.field.from_slice(first)};
      if (!drifts_) return plain;
      return ops::NormalizeBetween{plain, last.field.from_slice(first),
                                   static_cast<float>(views.position_of(0) / steps),
                                   static_cast<float>(static_cast<double>(views.factor) / steps)};
    };
    piece.apply_noting(device, "normalize: detector pixels whose flat is not above their dark, set to 1", op_from);
  }

  void divide_by_air(Device& device, Piece& piece) const {
    const Slab means = device.make_slab({piece.data.extent.lines, 1, piece.slices.count});
    device.apply(means, ops::MeanOfEnds{piece.data, air_});
    piece.apply_noting(device, "normalize: rows of views whose air is not above zero, left undivided",
                       [&](Index first) { return ops::DivideLines{means.field().from_slice(first)}; });
  }

  bool takes_median_;
  bool drifts_;
  int air_;
  std::vector<float> levels_;  // where there are no frames
};

void check_normalize(const Settings& settings, Mistakes& mistakes) {
  for (const char* key : {"flats", "flats_after"}) {
    if (const std::optional<double> flat = settings.optional_number(key);
        flat && *flat <= settings.optional_number("darks").value_or(0))
      mistakes.add(settings, key, "the level with the beam must be above that without it");
  }
}

}  // namespace

StageType normalize_type() {
  return {.name = "normalize",
          .summary = "Flat-field correction: (p - mean dark) / (mean flat - mean dark).",
          .parameters =
              {{.key = "flats",
                .type = Type::frames,
                .help = "Frames with the beam and no object, a scan that has such, or their level; needed "
                        "unless the input has its own"},
               {.key = "darks",
                .type = Type::frames,
                .help = "The same without the beam; the input's own if absent, or else zero"},
               {.key = "average",
                .type = Type::choice,
                .help = "Of each pixel over the frames; a median drops their zingers",
                .fallback = "mean",
                .choices = {"mean", "median"}},
               {.key = "flats_after",
                .type = Type::frames,
                .help = "Flats from the scan's end, or an NXtomo's own; the flat then runs linearly from view to view",
                .choices = {"own"}},
               {.key = "air",
                .type = Type::integer,
                .help = "Then divides each row of each view by the mean of this many columns at each side",
                .fallback = "0",
                .least = 0,
                .most = 1e6}},
          .plan = plan_stage<Normalize>,
          .check = check_normalize,
          .takes = Domain::projections};
}

}  // namespace tomobatch
