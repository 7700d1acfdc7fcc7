#include "core/text.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// It settles the range of integers, as its yield. The pipeline writes the files.
class ExportStage final : public Stage {
 public:
  explicit ExportStage(const PlanContext& context)
      : Stage(context.input), range_name_("export_range" + context.suffix) {
    const Settings& settings = context.settings;
    ImageFile image{.format = ImageFile::format_of(expand_path(settings.text("file"))).value(),
                    .layout = output(),
                    .integers = ImageFile::integers_named(settings.text("dtype"))};
    if (!image.objection().empty()) context.mismatch("dtype", image.objection());
    if (settings.optional_number("range")) {
      given_ = Tally{settings.numbers("range")[0], settings.numbers("range")[1]};
    } else if (image.integers && output().volumes() == 1) {
      traits_.rounds = 1;
    }
    // A round covers one volume, and a file has one range for all.
    traits_.converts_last = image.integers && !given_ && traits_.rounds == 0;
    traits_.exports = std::move(image);
  }

  Tally gather(Device& device, const Piece& piece) const override {
    const Summary all = summarize_all(device, piece.data);
    return {all.min, all.max};
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    if (!traits_.exports->integers) return;
    for (Piece* piece : pieces)
      piece->yield = given_ ? *given_ : traits_.rounds > 0 ? piece->tallies[0] : gather(context.device, *piece);
  }

  std::vector<Attribute> attributes(const Tally& yield) const override {
    if (!traits_.exports->integers) return {};
    const bool has_values = yield.low <= yield.high;
    return {{"/", range_name_, {has_values ? yield.low : NAN, has_values ? yield.high : NAN}}};
  }

 private:
  std::string range_name_;
  std::optional<Tally> given_;
};

void check_export_file(const Settings& settings) {
  const fs::path file = expand_path(settings.text("file"));
  const std::optional<ImageFile::Format> format = ImageFile::format_of(file.filename());
  if (!format) throw JobError("expected a name that ends in .nii, .nii.gz or .tif");
  const bool has_slices = format == ImageFile::Format::tiff_slices;
  if ((has_slices ? file.parent_path().string() + numbered(file.filename(), 0) : file.string()).find('?') !=
      std::string::npos)
    throw JobError("? numbers the slices of a .tif. Keep one run of it, in the file's own name");
}

void check_export(const Settings& settings, Mistakes& mistakes) {
  if (settings.has("file"))
    mistakes.attempt(settings.value("file").where, "export.file", [&] { check_export_file(settings); });
  if (!settings.optional_number("range")) return;
  if (const std::vector<double> ends = settings.numbers("range"); ends.size() != 2 || ends[0] >= ends[1]) {
    mistakes.add(settings, "range", "expected auto, or [low, high] with low below high");
  } else if (settings.has("dtype") && settings.text("dtype") == "float32") {
    mistakes.add(settings, "range", "float32 keeps the values as they are. Add a dtype such as uint16, or use window");
  }
}

}  // namespace

StageType export_type() {
  return {.name = "export",
          .summary = "Writes the data at this point as NIfTI, a TIFF stack or TIFF slices.",
          .parameters = {{.key = "file",
                          .type = Type::text,
                          .help = "Below the output directory, with templates such as {item}; it ends in .nii, .nii.gz "
                                  "or .tif, and ??? in a .tif name numbers the z slices",
                          .required = true},
                         {.key = "dtype",
                          .type = Type::choice,
                          .help = "Integers span the range, rounded and clamped",
                          .fallback = "float32",
                          .choices = ImageFile::dtype_names()},
                         {.key = "range",
                          .type = Type::number,
                          .help = "From the least to the greatest value, or [low, high]",
                          .fallback = "auto",
                          .choices = {"auto"},
                          .most_entries = 2}},
          .plan = plan_stage<ExportStage>,
          .check = check_export,
          .takes_channels = true,
          .keeps_data = true};
}

}  // namespace tomobatch
