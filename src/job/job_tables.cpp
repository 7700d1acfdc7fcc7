#include <algorithm>

#include "geometry/scan_keys.hpp"
#include "job/job.hpp"
#include "stages/common/run_context.hpp"

namespace tomobatch {

const std::vector<Section>& job_sections() {
  static const std::vector<Section> sections{
      {"input",
       {{.key = "files",
         .type = Type::text,
         .help = "NIfTI, TIFF or HDF5 files, each an item: a path, a pattern with *, ** or ?, or a list of these",
         .most_entries = 100'000},
        {.key = "series",
         .type = Type::text,
         .help = "In place of files: the matches in one folder, in numeric order, are one item",
         .most_entries = 100'000},
        {.key = "table",
         .type = Type::file,
         .help = "A CSV or TSV file with a row for each item; a column such as geometry.center sets that key for it"},
        {.key = "axes",
         .type = Type::choice,
         .help = "For projections, what i, j, k hold; [column, row, angle] if absent",
         .choices = {"column", "row", "angle"},
         .most_entries = 3}}},
      {"geometry", geometry_keys()},
      {"geometry.angles", angle_keys()},
      {"output",
       {{.key = "directory", .type = Type::text, .help = "The folder for the results", .required = true},
        {.key = "compression",
         .type = Type::choice,
         .help = "Lossless; gzip costs time and saves little on noisy data",
         .fallback = "none",
         .choices = {"none", "gzip"}},
        {.key = "data",
         .type = Type::boolean,
         .help = "false leaves /data out of the results, where an export stage writes it",
         .fallback = "true"},
        {.key = "merged", .type = Type::text, .help = "A file in the directory that also gets a copy of every item"}}},
      {"resources",
       {{.key = "device",
         .type = Type::choice,
         .help = "auto takes GPUs if every rank has one",
         .fallback = "auto",
         .choices = {"auto", "cpu", "gpu"}},
        {.key = "gpu_memory", .type = Type::size, .help = "For each rank; what is free if absent"},
        {.key = "host_memory",
         .type = Type::size,
         .help = "For each rank's data; a share of what the node or cgroup allows if absent"},
        {.key = "threads",
         .type = Type::integer,
         .help = "For each rank; its share of the cores it may use if absent",
         .least = 1,
         .most = 4096},
        {.key = "checkpoint_seconds",
         .type = Type::number,
         .help = "How often a cone-beam solve stores its state; less often where that would take over 4% of its time",
         .fallback = std::to_string(kUsualCheckpointSeconds),
         .least = 0},
        {.key = "slab_slices",
         .type = Type::integer,
         .help = "The most slices in a slab; fewer lose less work at a stop",
         .least = 1,
         .most = 1e9}}}};
  return sections;
}

const ParameterTable& section_table(std::string_view name) {
  return std::ranges::find(job_sections(), name, &Section::name)->parameters;
}

}  // namespace tomobatch
