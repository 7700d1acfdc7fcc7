#include <fmt/format.h>

#include "app/commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/index_file.hpp"
#include "io/result_file.hpp"

namespace tomobatch {
namespace {

void show(std::string_view label, std::string_view text) { log::note(fmt::format("{:<12}{}", label, text)); }

void show_input(const fs::path& path) {
  const NiftiFile file = open_nifti(path);
  const StoredArray& array = file.array;
  show("format", fmt::format("{}{}", file.version == 0 ? "Analyze" : fmt::format("NIfTI-{}", file.version),
                             array.compressed ? ", gzip" : ""));
  show("shape", fmt::format("{} (i, j, k{})", fmt::join(file.shape, " x "), file.shape.size() > 3 ? ", ..." : ""));
  show("datatype", fmt::format("{}{}, {}", name_of(array.type), array.swap_bytes ? ", big-endian" : "",
                               format_bytes(array.end_offset() - array.offset)));
  show("scaling", fmt::format("{:g} x stored + {:g}", array.slope, array.intercept));
  show("spacing", fmt::format("{:g} {}", fmt::join(file.spacing, " x "),
                              file.micrometres == 1      ? "um"
                              : file.micrometres == 1000 ? "mm"
                                                         : "m"));
  for (int row = 0; row < 3; ++row)
    show(row == 0 ? "affine" : "", fmt::format("{:11g}", fmt::join(file.affine[row], " ")));
}

void show_result(const fs::path& path) {
  const ResultInfo result = read_result(path);
  show("format",
       fmt::format("tomobatch result, format version {}, written by {}", result.format_version, result.version));
  show("source", result.source);
  show("device", fmt::format("{}, {}", result.device, format_duration(result.seconds)));
  show("shape", fmt::format("{} (i, j, k; /data has these reversed), float32", fmt::join(result.shape, " x ")));
  show("spacing",
       fmt::format("{:g} um", fmt::join(result.element_size_um.rbegin(), result.element_size_um.rend(), " x ")));
  show("values", fmt::format("min {:g}, max {:g}, mean {:g}", result.min, result.max, result.mean));
  if (result.center) show("center", fmt::to_string(*result.center));
  for (const std::string& warning : result.warnings) show("warning", warning);
  log::note("job");
  for (const std::string& line : split(result.job, "\n")) log::note("  " + line);
}

}  // namespace

void info_command(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return info_command(path / "index.h5");
  if (!fs::is_regular_file(path, ignored)) throw JobError("there is no file " + path.string());
  if (!is_hdf5(path)) return show_input(path);
  const std::vector<IndexRow> rows = read_index(path);
  if (rows.empty()) return show_result(path);
  for (const IndexRow& row : rows)
    show(row.status, fmt::format("{}: {}", row.name, row.is_done() ? format_duration(row.seconds) : row.error));
}

}  // namespace tomobatch
