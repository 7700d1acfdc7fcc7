#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/hdf5_input.hpp"
#include "io/index_file.hpp"
#include "io/series.hpp"

namespace tomobatch {
namespace {

void show(std::string_view label, std::string_view text) { log::note(fmt::format("{:<12}{}", label, text)); }

std::string type_of(const StoredArray& array) {
  return array.pixel == Pixel::scalar ? name_of(array.type)
                                      : fmt::format("{} of {}", name_of(array.pixel), name_of(array.type));
}

void show_input(const InputFile& file) {
  const StoredArray& array = file.array;
  show("format", file.format);
  show("shape", fmt::format("{} (i, j, k{})", fmt::join(file.shape, " x "), file.shape.size() > 3 ? ", ..." : ""));
  show("datatype", fmt::format("{}{}, {}", type_of(array), array.swap_bytes ? ", big-endian" : "",
                               format_bytes(array.end_offset() - array.offset)));
  show("scaling", fmt::format("{:g} x stored + {:g}", array.slope, array.intercept));
  show("spacing", fmt::format("{:g} {}", fmt::join(file.spacing, " x "),
                              file.micrometres == 1      ? "um"
                              : file.micrometres == 1000 ? "mm"
                                                         : "m"));
  for (int row = 0; row < 3; ++row)
    show(row == 0 ? "affine" : "", fmt::format("{:11g}", fmt::join(file.affine[row], " ")));
  if (file.flats) show("flats", count_of(file.flats->extent().lines, "frame"));
  if (file.darks) show("darks", count_of(file.darks->extent().lines, "frame"));
  if (!file.degrees.empty())
    show("angles",
         fmt::format("{}, from {:g} to {:g} degrees", file.degrees.size(), file.degrees.front(), file.degrees.back()));
  if (!file.reading.empty()) show("read", join(file.reading, ", "));
  for (const auto& [name, companion] : file.companions) {
    if (!companion.problem.empty()) show(name, companion.problem);
  }
  for (const std::string& warning : file.warnings) show("warning", warning);
}

void show_result(const fs::path& path) {
  const ResultInfo result = read_result(path);
  show("format",
       fmt::format("tomobatch result, format version {}, written by {}", result.format_version, result.version));
  show("source", result.source);
  show("device", fmt::format("{}, {}", result.device, format_duration(result.seconds)));
  if (result.has_data) {
    const InputFile data = open_input(path);
    const auto micrometres = [&](int axis) { return data.spacing[axis] * data.micrometres; };
    show("shape",
         fmt::format("{} (i, j, k; /data has these reversed), {}", fmt::join(data.shape, " x "), type_of(data.array)));
    show("spacing", fmt::format("{:g} x {:g} x {:g} um", micrometres(0), micrometres(1), micrometres(2)));
  } else {
    show("data", "in its exports alone");
  }
  show("values", fmt::format("min {:g}, max {:g}, mean {:g}", result.min, result.max, result.mean));
  if (!result.centers.empty()) show("center", fmt::to_string(fmt::join(result.centers, ", ")));
  for (const auto& [name, score] : result.scores) show(name, fmt::format("{:g}", score));
  show("datasets", join(dataset_names(path), ", "));
  for (const std::string& warning : result.warnings) show("warning", warning);
  log::note("job");
  for (const std::string& line : split(result.job, "\n")) log::note("  " + line);
}

/// Every channel of every volume.
void show_voxel(const InputFile& file, std::vector<Index> at) {
  at.resize(3);
  const StoredArray& array = file.array;
  for (int axis = 0; axis < 3; ++axis) {
    if (at[axis] >= array.sizes[axis])
      throw JobError(fmt::format("--at {}: the data has {} voxels, counted from 0", fmt::join(at, ","),
                                 fmt::join(array.sizes, " x ")));
  }
  ValueReader reader(array);
  std::vector<float> values;
  for (Index volume = 0; volume < array.volumes; ++volume)
    std::ranges::copy(reader.read(volume, {at[0], at[1], at[2]}, 1), std::back_inserter(values));
  log::note(fmt::to_string(fmt::join(values, " ")));
}

}  // namespace

void info_command(const fs::path& name, const std::vector<Index>& at) {
  const auto [path, inner] = FileName::of(name);
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return info_command(path / "index.h5", at);
  const bool is_file = fs::is_regular_file(path, ignored);
  if (!is_file && !has_wildcard(path.string())) throw JobError("there is no file " + path.string());
  const bool may_be_ours = is_file && inner.empty() && is_hdf5(path);
  if (const std::vector<IndexRow> rows = may_be_ours ? read_index(path) : std::vector<IndexRow>(); !rows.empty()) {
    if (!at.empty()) throw JobError(path.string() + " lists items. Name one's result to see a voxel");
    for (const IndexRow& row : rows)
      show(row.status, fmt::format("{}: {}", row.name, row.is_done() ? format_duration(row.seconds) : row.error));
    return;
  }
  if (may_be_ours && at.empty() && is_result(path)) return show_result(path);
  const InputFile file = open_file_or_series(is_file ? name : fs::absolute(name));
  if (!at.empty()) return show_voxel(file, at);
  show_input(file);
}

}  // namespace tomobatch
