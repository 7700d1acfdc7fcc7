#include "geometry/scan_keys.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/text.hpp"

namespace tomobatch {
namespace {

template <class Read>
void read_number_file(const GeometryFiles& files, const std::string& where, const std::string& field, Read read) {
  try {
    read();
  } catch (const JobError& error) {
    files.report(where, field, error.what());
  }
}

void read_angles_into(AngleSpec& angles, const Value& given, const GeometryFiles& files, Mistakes& mistakes) {
  angles.place = given.where + ": geometry.angles";
  if (given.kind == Value::Kind::list && !given.children.empty()) {
    angles.unit = AngleSpec::Unit::listed;
    for (const Value& child : given.children) {
      const std::optional<double> angle = parse_number(child.text);
      if (!angle)
        return mistakes.add(child.where, "geometry.angles", fmt::format("'{}' is not a finite number", child.text));
      angles.listed.push_back(*angle);
    }
    return;
  }
  const Settings keys(given, angle_keys(), "geometry.angles", files.folder, mistakes, {}, files.own_file);
  const double unit = keys.has("unit") && keys.text("unit") == "radians" ? 180 / std::numbers::pi : 1;
  const auto typed = [&](const char* key) { return given.find(key) != nullptr; };
  if (given.kind == Value::Kind::map && (typed("file") ? typed("start") || typed("stop") : !typed("stop"))) {
    mistakes.add(given.where, "geometry.angles", "expected either {start: 0, stop: 180} or {file: angles.txt}");
  }
  if (unit != 1) angles.unit = AngleSpec::Unit::radians;
  if (const std::optional<std::filesystem::path> file = keys.file("file")) {
    read_number_file(files, given.where, "geometry.angles.file", [&] { files.read_angles(*file, angles); });
  }
  for (double& angle : angles.listed) angle *= angles.unit == AngleSpec::Unit::radians ? unit : 1;
  angles.start = keys.optional_number("start").value_or(0) * unit;
  angles.stop = keys.optional_number("stop").value_or(0) * unit;
  angles.include_stop = keys.has("include_stop") && keys.flag("include_stop");
  if (keys.has("count")) angles.count = keys.integer("count");
  if (!angles.listed.empty() && angles.count && *angles.count != std::ssize(angles.listed)) {
    files.report(given.where, "geometry.angles.count",
                 fmt::format("is {}, but the file holds {}", *angles.count, angles.listed.size()));
  }
}

void check_source(const Settings& given, const ScanSpec& scan, Mistakes& mistakes) {
  for (const char* key : {"source_to_axis", "source_to_detector"}) {
    if (given.was_typed(key) == (scan.beam != Beam::parallel)) continue;
    mistakes.add(given, key,
                 given.was_typed(key) ? "a parallel beam has no source. Set 'beam: fan' or 'beam: cone', or remove it"
                                      : fmt::format("is missing. A {} needs it", given.text("beam")));
  }
  if (scan.source_to_detector > 0 && scan.source_to_detector < scan.source_to_axis)
    mistakes.add(given, "source_to_detector", "is less than source_to_axis. Measure both from the source");
}

void read_vectors(const Settings& given, ScanSpec& scan, const GeometryFiles& files, Mistakes& mistakes) {
  for (const char* key :
       {"angles", "center", "center_row", "roll", "pixel_size", "source_to_axis", "source_to_detector"}) {
    if (given.was_typed(key) && (std::string_view(key) != "roll" || scan.leans()))
      mistakes.add(given, key, "the vectors say this already. Remove it");
  }
  scan.angles.emplace();
  const std::optional<std::filesystem::path> file = given.file("vectors");
  if (!file) return;
  read_number_file(files, given.value("vectors").where, "geometry.vectors",
                   [&] { scan.set_vectors(files.read_vectors(*file)); });
}

}  // namespace

const ParameterTable& geometry_keys() {
  static const ParameterTable keys{
      {.key = "beam",
       .type = Type::choice,
       .help = "A fan or cone has a flat detector",
       .fallback = "parallel",
       .choices = {"parallel", "fan", "cone"}},
      {.key = "angles",
       .type = Type::custom,
       .help = "A list of degrees, or the keys of geometry.angles; an HDF5 scan's own if absent"},
      {.key = "vectors",
       .type = Type::file,
       .help = "For a cone on any orbit: a line for each view with the source, the detector's centre, a column's "
               "step and a row's step, each as x y z"},
      {.key = "center",
       .type = Type::number,
       .help = "The column of the rotation axis; (columns - 1) / 2 if absent. Several give a trial slice for each",
       .least = -1e6,
       .most = 1e6,
       .choices = {"auto"},
       .most_entries = 1000},
      {.key = "center_row",
       .type = Type::number,
       .help = "For a cone, the row at the height of the source; (rows - 1) / 2 if absent",
       .least = -1e6,
       .most = 1e6},
      {.key = "roll",
       .type = Type::number,
       .help = "The lean of the rotation axis in degrees: its column grows by tan(roll) with each row",
       .fallback = "0",
       .least = -45,
       .most = 45,
       .choices = {"auto"}},
      {.key = "pixel_size",
       .type = Type::number,
       .help = "The detector's pitch, one number or [column, row]; the header's if absent",
       .least = kPositive,
       .most_entries = 2},
      {.key = "source_to_axis",
       .type = Type::number,
       .help = "For a fan or cone, in the unit of pixel_size",
       .least = kPositive},
      {.key = "source_to_detector",
       .type = Type::number,
       .help = "For a fan or cone, in the unit of pixel_size",
       .least = kPositive},
      {.key = "detector_size",
       .type = Type::integer,
       .help = "For project, [columns, rows]; it covers the volume if absent",
       .least = 1,
       .most = 1e6,
       .most_entries = 2},
      {.key = "volume_size",
       .type = Type::integer,
       .help = "The grid, [x, y], or [x, y, z] for a cone; columns x columns (x rows) if absent",
       .least = 1,
       .most = 40000,
       .most_entries = 3},
      {.key = "voxel_size",
       .type = Type::number,
       .help = "One number, or one for each axis; pixel_size / magnification if absent",
       .least = kPositive,
       .most_entries = 3}};
  return keys;
}

const ParameterTable& angle_keys() {
  static const ParameterTable keys{
      {.key = "start", .type = Type::number, .help = "The first of evenly spaced angles", .fallback = "0"},
      {.key = "stop", .type = Type::number, .help = "Where they end; needed unless there is a file"},
      {.key = "include_stop",
       .type = Type::boolean,
       .help = "Whether the last angle is stop itself",
       .fallback = "false"},
      {.key = "count",
       .type = Type::integer,
       .help = "If given, data with another number of angles is refused",
       .least = 1,
       .most = 1e9},
      {.key = "file", .type = Type::file, .help = "A text file with the angles in one column or on one line"},
      {.key = "unit",
       .type = Type::choice,
       .help = "Of the file, or of start and stop; alone, of an HDF5 scan's own angles if it names none",
       .fallback = "degrees",
       .choices = {"degrees", "radians"}}};
  return keys;
}

bool has_own_radians(const Settings& given) {
  const Value* unit =
      given.has("angles") && given.value("angles").children.size() == 1 ? given.value("angles").find("unit") : nullptr;
  return unit != nullptr && to_lower(unit->text) == "radians";
}

ScanSpec read_geometry(const Settings& given, const GeometryFiles& files, Mistakes& mistakes) {
  const std::string beam = given.has("beam") ? given.text("beam") : "";
  ScanSpec scan{.beam = beam == "fan"    ? Beam::fan
                        : beam == "cone" ? Beam::cone
                                         : Beam::parallel,
                .finds_center = given.has("center") && given.text("center") == "auto",
                .center_row = given.optional_number("center_row"),
                .roll = given.optional_number("roll").value_or(0),
                .finds_roll = given.has("roll") && given.text("roll") == "auto",
                .pixel_size = given.numbers("pixel_size"),
                .source_to_axis = given.optional_number("source_to_axis").value_or(0),
                .source_to_detector = given.optional_number("source_to_detector").value_or(0),
                .detector_size = given.numbers("detector_size"),
                .volume_size = given.numbers("volume_size"),
                .voxel_size = given.numbers("voxel_size"),
                .place = given.values().where + ": geometry"};
  if (given.texts("center").size() > 1) {
    scan.trial_centers = given.numbers("center");
  } else {
    scan.center = given.optional_number("center");
  }
  if (given.has("angles") && !has_own_radians(given))
    read_angles_into(scan.angles.emplace(), given.value("angles"), files, mistakes);
  if (beam.empty()) return scan;  // it is mistyped, and all else would seem wrong

  if (given.was_typed("vectors")) {
    read_vectors(given, scan, files, mistakes);
  } else {
    check_source(given, scan, mistakes);
  }
  if (scan.beam == Beam::cone) return scan;
  for (const char* key : {"vectors", "center_row"}) {
    if (given.was_typed(key)) mistakes.add(given, key, "only 'beam: cone' takes it");
  }
  if (scan.volume_size.size() == 3)
    mistakes.add(given, "volume_size", "expected [x, y]: a " + beam + " beam gives one slice for each detector row");
  return scan;
}

}  // namespace tomobatch
