#include <fmt/format.h>

#include "stages/equalizing/equalizer.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

std::unique_ptr<Stage> plan_equalize(const PlanContext& context) {
  const Pixel pixel = context.input.pixel;
  const StoredMap* map = context.settings.file("map") ? &context.file_at("map").map.value() : nullptr;
  std::string method = context.settings.text("method");
  if (!context.settings.was_typed("method"))
    method = map != nullptr ? map->method : is_colour(pixel) ? "classic" : method;
  if (map != nullptr && map->method != method)
    context.mismatch("method", fmt::format("the map was learnt with 'method: {}'. Leave the method out", map->method));
  if (pixel == Pixel::complex) context.mismatch("method", "complex values have no order to equalize by");
  if (is_colour(pixel) && method != "classic")
    context.mismatch("method", fmt::format("{} is for grey data. RGB takes classic", method));
  if (method == "landmarks") return plan_landmarks(context, map != nullptr ? map->levels : std::vector<double>());
  if (map != nullptr) return plan_stored_levels(context, *map);
  if (method == "classic") return plan_classic(context);
  return method == "adaptive" ? plan_adaptive(context) : plan_levels(context);
}

void check_landmarks(const Settings& settings, Mistakes& mistakes) {
  if (settings.was_typed("scope") && settings.text("scope") != "batch" && !settings.was_typed("map"))
    mistakes.add(settings, "scope", "landmarks learns its standard from the batch. Leave the scope out");
  if (settings.has("percentiles"))
    mistakes.add(settings, "percentiles", "those of landmarks are fixed: 1, 10, 20, ..., 90, 99");
  if (settings.optional_number("bins").value_or(256) != 256) mistakes.add(settings, "bins", "landmarks has none");
}

void check_equalize(const Settings& settings, Mistakes& mistakes) {
  if (!settings.has("method") || !settings.has("scope")) return;
  const std::string& method = settings.text("method");
  for (const auto& [key, own] : {std::pair{"reference", "match"},
                                 {"reference_mask", "match"},
                                 {"tile", "adaptive"},
                                 {"clip_limit", "adaptive"}}) {
    // A stored job has the default clip_limit filled in whatever its method.
    if (settings.has(key) && settings.text(key) != settings.parameter(key).fallback && method != own)
      mistakes.add(settings, key, fmt::format("only 'method: {}' takes it", own));
  }
  if (method == "match" && !settings.was_typed("reference") && !settings.was_typed("map"))
    mistakes.add(settings, "reference", "is missing. Name the volume whose histogram is to be matched");
  if (method == "classic" && settings.optional_number("bins").value_or(256) != 256)
    mistakes.add(settings, "bins", "the classic table has 256");
  if (method == "adaptive" && settings.text("scope") == "batch")
    mistakes.add(settings, "scope", "adaptive has a map for each tile, so a batch cannot share one");
  if (settings.numbers("tile").size() == 2 && settings.text("scope") != "slice")
    mistakes.add(settings, "tile", "expected one number, or three for i, j and k");
  if (method == "landmarks") check_landmarks(settings, mistakes);
  if (settings.was_typed("map") && settings.text("scope") == "slice")
    mistakes.add(settings, "scope", "a map serves whole volumes. Leave the scope out");
  check_ends(settings, "percentiles", "[0.5, 99.5]", mistakes);
}

}  // namespace

StageType equalize_type() {
  return {
      .name = "equalize",
      .summary = "Histogram equalization. NaN stays NaN, and the result keeps the histogram and the map.",
      .parameters =
          {{.key = "method",
            .type = Type::choice,
            .help = "scikit-image's equalize_hist; the 8-bit table, which is the default for RGB; CLAHE; the "
                    "reference's histogram; or Nyul and Udupa's percentiles, learnt over the batch",
            .fallback = "global",
            .choices = {"global", "classic", "adaptive", "match", "landmarks"}},
           {.key = "bins",
            .type = Type::integer,
            .help = "Bins over the range of the values",
            .fallback = "256",
            .least = 2,
            .most = 65536},
           {.key = "scope",
            .type = Type::choice,
            .help =
                "What has a histogram of its own; a slice of projections is a detector row, and a batch is all items",
            .fallback = "volume",
            .choices = {"volume", "slice", "batch"}},
           mask_parameter("mask", "Only the voxels that it keeps are counted; all are mapped"),
           {.key = "percentiles",
            .type = Type::number,
            .help = "[low, high] set the range, so that outliers take no bins; all finite values if absent",
            .least = 0,
            .most = 100,
            .most_entries = 2},
           {.key = "clip_limit",
            .type = Type::number,
            .help = "For adaptive: the share of a tile's voxels that one bin may hold; 0 for no limit",
            .fallback = "0.01",
            .least = 0,
            .most = 1},
           {.key = "tile",
            .type = Type::integer,
            .help = "For adaptive: voxels along i, j, k, or one for all; an eighth of each axis if absent",
            .least = 1,
            .most = 1e9,
            .most_entries = 3},
           {.key = "reference", .type = Type::file, .help = "For match: a volume of any shape"},
           mask_parameter("reference_mask", "Only the voxels of the reference that it keeps are counted"),
           {.key = "map",
            .type = Type::file,
            .help = "An earlier result, whose method and map are applied in place of learning one"}},
      .plan = plan_equalize,
      .check = check_equalize,
      .takes_channels = true,
      .keeps_attenuation = false};
}

}  // namespace tomobatch
