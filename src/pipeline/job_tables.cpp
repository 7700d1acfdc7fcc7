#include <algorithm>

#include "pipeline/job.hpp"

namespace tomobatch {

const std::vector<Section>& job_sections() {
  static const std::vector<Section> sections{
      {"input",
       {{.key = "files", .type = Type::text, .help = "NIfTI files: a path, a pattern with *, ** or ?, or a list of these", .required = true, .most_entries = 100'000},
        {.key = "axes", .type = Type::choice, .help = "For projections, what i, j, k hold; [column, row, angle] if absent", .choices = {"column", "row", "angle"}, .most_entries = 3}}},
      {"geometry",
       {{.key = "beam", .type = Type::choice, .help = "A fan has a flat detector", .fallback = "parallel", .choices = {"parallel", "fan"}},
        {.key = "angles", .type = Type::custom, .help = "A list of degrees, or the keys of geometry.angles"},
        {.key = "center", .type = Type::number, .help = "The column of the rotation axis; (columns - 1) / 2 if absent", .least = -1e6, .most = 1e6},
        {.key = "pixel_size", .type = Type::number, .help = "The detector's pitch, one number or [column, row]; the header's if absent", .least = kPositive, .most_entries = 2},
        {.key = "source_to_axis", .type = Type::number, .help = "For a fan, in the unit of pixel_size", .least = kPositive},
        {.key = "source_to_detector", .type = Type::number, .help = "For a fan, in the unit of pixel_size", .least = kPositive},
        {.key = "volume_size", .type = Type::integer, .help = "The grid, [x, y]; columns x columns if absent", .least = 1, .most = 40000, .most_entries = 2},
        {.key = "voxel_size", .type = Type::number, .help = "pixel_size / magnification if absent", .least = kPositive}}},
      {"geometry.angles",
       {{.key = "start", .type = Type::number, .help = "The first of evenly spaced angles", .fallback = "0"},
        {.key = "stop", .type = Type::number, .help = "Where they end; needed unless there is a file"},
        {.key = "include_stop", .type = Type::boolean, .help = "Whether the last angle is stop itself", .fallback = "false"},
        {.key = "count", .type = Type::integer, .help = "If given, data with another number of angles is refused", .least = 1, .most = 1e9},
        {.key = "file", .type = Type::file, .help = "A text file with the angles in one column or on one line"},
        {.key = "unit", .type = Type::choice, .help = "Of the file, or of start and stop", .fallback = "degrees", .choices = {"degrees", "radians"}}}},
      {"output",
       {{.key = "directory", .type = Type::text, .help = "The folder for the results", .required = true},
        {.key = "compression", .type = Type::choice, .help = "Lossless; gzip costs time and saves little on noisy data", .fallback = "none", .choices = {"none", "gzip"}},
        {.key = "merged", .type = Type::text, .help = "A file in the directory that also gets a copy of every item"}}},
      {"resources",
       {{.key = "device", .type = Type::choice, .help = "auto takes GPUs if every rank has one", .fallback = "auto", .choices = {"auto", "cpu", "gpu"}},
        {.key = "gpu_memory", .type = Type::size, .help = "For each rank; what is free if absent"},
        {.key = "host_memory", .type = Type::size, .help = "For each rank's data; a share of what the node or cgroup allows if absent"},
        {.key = "threads", .type = Type::integer, .help = "For each rank; its share of the cores it may use if absent", .least = 1, .most = 4096},
        {.key = "slab_slices", .type = Type::integer, .help = "The most slices in a slab; fewer lose less work at a stop", .least = 1, .most = 1e9}}}};
  return sections;
}

const ParameterTable& section_table(std::string_view name) { return std::ranges::find(job_sections(), name, &Section::name)->parameters; }

}  // namespace tomobatch
