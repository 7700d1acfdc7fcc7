#include "job/geometry_reader.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/text.hpp"
#include "io/angle_file.hpp"
#include "job/job.hpp"

namespace tomobatch {
namespace {

template <class Read>
void read_number_file(const GeometryFiles& files, const std::string& where, const std::string& field, Read read) {
  try {
    std::ranges::copy(read(), std::back_inserter(files.read));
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
  const Settings keys(given, section_table("geometry.angles"), "geometry.angles", files.folder, mistakes, {},
                      files.own_file);
  const double unit = keys.has("unit") && keys.text("unit") == "radians" ? 180 / std::numbers::pi : 1;
  const auto typed = [&](const char* key) { return given.find(key) != nullptr; };
  if (given.kind == Value::Kind::map && (typed("file") ? typed("start") || typed("stop") : !typed("stop"))) {
    mistakes.add(given.where, "geometry.angles", "expected either {start: 0, stop: 180} or {file: angles.txt}");
  }
  if (unit != 1) angles.unit = AngleSpec::Unit::radians;
  if (const std::optional<fs::path> file = keys.file("file")) {
    read_number_file(files, given.where, "geometry.angles.file", [&] {
      const NumberFile read = read_angles(*file);
      angles.listed = read.numbers;
      if (read.were_radians) angles.unit = AngleSpec::Unit::stated;
      return read.files;
    });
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
  const std::optional<fs::path> file = given.file("vectors");
  if (!file) return;
  read_number_file(files, given.value("vectors").where, "geometry.vectors", [&] {
    const NumberFile read = read_rows(*file, 12);
    scan.set_vectors(read.numbers);
    return read.files;
  });
}

}  // namespace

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
