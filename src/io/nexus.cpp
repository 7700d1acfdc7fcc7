#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/hdf5_scan.hpp"
#include "io/units.hpp"

namespace tomobatch::h5 {
namespace {

using Groups = std::vector<std::string>;

bool is_named(const Document& file, const std::string& path) { return file.has(path) || file.is_broken(path); }

std::string class_of(const Document& file, const std::string& group) {
  return file.has(group + "/", H5I_GROUP) ? file.text(file.object(group + "/"), "NX_class") : "";
}

/// The groups of a class within others. One with the usual name comes first, and needs no class.
Groups members_of(const Document& file, const Groups& parents, const std::string& kind, const char* usual) {
  Groups found;
  for (const std::string& parent : parents) {
    if (file.has(fmt::format("{}/{}", parent, usual), H5I_GROUP)) found.push_back(fmt::format("{}/{}", parent, usual));
    for (const std::string& name : file.names_in(parent + "/")) {
      const std::string path = fmt::format("{}/{}", parent, name);
      if (name != usual && class_of(file, path) == kind) found.push_back(path);
    }
  }
  return found;
}

Groups plots_of(const Document& file, const std::string& entry) { return members_of(file, {entry}, "NXdata", "data"); }

std::optional<std::string> field_in(const Document& file, const Groups& groups, const std::string& field) {
  for (const std::string& group : groups) {
    if (const std::string path = fmt::format("{}/{}", group, field); is_named(file, path)) return path;
  }
  return std::nullopt;
}

/// Keys that only a plot has belong to the entry's first detector.
std::vector<NxScan> scans_of_entry(const Document& file, const std::string& entry) {
  Groups detectors =
      members_of(file, members_of(file, {entry}, "NXinstrument", "instrument"), "NXdetector", "detector");
  if (detectors.empty()) detectors = members_of(file, {entry}, "NXdetector", "detector");
  std::vector<NxScan> scans;
  for (const std::string& detector : detectors) {
    if (!is_named(file, detector + "/image_key")) continue;
    scans.push_back({entry, detector});
    if (detector == entry + "/instrument/detector") return scans;
  }
  if (const std::optional<std::string> keys = field_in(file, plots_of(file, entry), "image_key"); keys && scans.empty())
    scans.push_back({entry, detectors.empty() ? fs::path(*keys).parent_path().string() : detectors[0]});
  return scans;
}

bool has_usual_names(const Document& file, const std::string& entry) {
  return is_named(file, entry + "/instrument/detector/image_key") || is_named(file, entry + "/data/image_key");
}

/// A subentry wins over the raw groups of its entry, which it repeats in the standard's form.
std::vector<NxScan> scans_below(const Document& file, const std::string& group, int depth) {
  std::vector<NxScan> scans;
  const bool descends = depth > 0 && !has_usual_names(file, group);
  for (const std::string& name : descends ? file.names_in(group + "/") : Groups()) {
    const std::string path = fmt::format("{}/{}", group, name);
    if (file.has(path, H5I_GROUP) && name != "instrument" && class_of(file, path) != "NXinstrument")
      std::ranges::copy(scans_below(file, path, depth - 1), std::back_inserter(scans));
  }
  return scans.empty() ? scans_of_entry(file, group) : scans;
}

/// ESRF's writers state a flip as a half turn of the detector. Until their version 2 the beam ran along x, not z.
std::optional<std::array<bool, 2>> stated_half_turns(const Document& file, const NxScan& scan,
                                                     std::set<fs::path>& files) {
  const std::vector<double> version = file.numbers(file.object(scan.entry + "/"), "version");
  const std::array names =
      !version.empty() && version[0] < 2 ? std::array{"rz", "ry", "rx"} : std::array{"ry", "rx", "rz"};
  std::optional<std::array<bool, 2>> flips;
  for (int turn = 0; turn < 3; ++turn) {  // around the upright, the level axis and the beam
    const std::string name = fmt::format("{}/transformations/{}", scan.detector, names[turn]);
    if (!is_named(file, name)) continue;
    const Numbers angle = read_numbers(file, name, files);
    if (!flips) flips.emplace();
    if (angle.values.size() != 1 ||
        std::abs(std::abs(angle.values[0] * degrees_in(angle.unit).value_or(1)) - 180) > 1e-3)
      continue;
    for (const int axis : {0, 1}) (*flips)[axis] = (*flips)[axis] != (turn == axis || turn == 2);
  }
  return flips;
}

void turn_back(const Document& file, const NxScan& scan, InputFile& frames) {
  const std::optional<std::array<bool, 2>> turned = stated_half_turns(file, scan, frames.linked);
  frames.states_flips = turned.has_value();
  for (const int axis : {0, 1}) {
    const std::string name = fmt::format("{}/{}_flipped", scan.detector, "xy"[axis]);
    bool is_flipped = turned && (*turned)[axis];
    if (is_named(file, name)) {
      const std::vector<double> flag = read_numbers(file, name, frames.linked).values;
      is_flipped = is_flipped || (!flag.empty() && flag[0] != 0);
      frames.states_flips = true;
    }
    if (is_flipped) frames.mirror(axis);
  }
}

/// Release 0.1 read only the detector of the usual name, and took a unit that it did not know for millimetres.
double first_pitch(const NxScan& scan, const std::optional<Length>& pitch) {
  static const std::set<std::string> known{"m", "cm", "mm", "um", "µm", "μm", "micron", "microns", "micrometer", "nm"};
  if (!pitch || scan.detector != scan.entry + "/instrument/detector") return 1;
  return known.contains(pitch->unit) ? pitch->millimetres : pitch->as_stored;
}

/// The pitch at the sample wins, since optics may stand between it and the camera.
void read_nexus_pitch(const Document& file, const NxScan& scan, const Groups& samples, InputFile& input) {
  std::array<double, 3> first{1, 1, 1};
  std::array<double, 2> camera{};
  std::array<std::optional<Length>, 2> at_camera;
  std::array<std::optional<Length>, 2> at_sample;
  for (const int axis : {0, 1}) {
    const std::string field = fmt::format("{}_pixel_size", "xy"[axis]);
    const std::optional<Length>& own = at_camera[axis] = read_length(file, scan.detector + "/" + field, input);
    if (const std::optional<std::string> name = field_in(file, samples, field))
      at_sample[axis] = read_length(file, *name, input);
    first[axis] = first_pitch(scan, own);
    camera[axis] = own ? own->millimetres : 0;
  }
  for (const int axis : {0, 1}) {
    std::optional<Length> pitch = at_sample[axis] ? at_sample[axis] : at_sample[1 - axis];
    if (pitch) input.detector_pitch = camera;
    if (!pitch) pitch = at_camera[axis];
    if (!pitch) continue;
    if (pitch->unit.empty())
      input.warnings.push_back(fmt::format("{}: its {}_pixel_size has no known unit, and is taken as millimetres",
                                           input.path.string(), "xy"[axis]));
    input.set_spacing(axis, pitch->millimetres);
  }
  // An entry that was refused then has no earlier result.
  if (has_usual_names(file, scan.entry)) input.first_spacing = first;
}

}  // namespace

std::vector<NxScan> find_nxtomo(const Document& file, const std::string& group) {
  if (!group.empty() && is_named(file, group + "/image_key")) {
    fs::path entry = fs::path(group).parent_path();
    if (class_of(file, entry) == "NXinstrument" || entry.filename() == "instrument") entry = entry.parent_path();
    return {{entry == "/" ? "" : entry.string(), group}};
  }
  return scans_below(file, group, 2);
}

InputFile open_nxtomo(const Document& file, const NxScan& scan, Role role) {
  Groups holders = plots_of(file, scan.entry);
  holders.insert(holders.begin(), scan.detector);
  const std::optional<std::string> data = field_in(file, holders, "data");
  if (!data) refuse_file(file.path(), scan.detector + " has no frames");
  require_dataset(file, *data);
  // Where it exists, the first also marks the frames that were taken for alignment.
  const std::string key_name =
      field_in(file, {scan.detector}, "image_key_control").value_or(field_in(file, holders, "image_key").value());
  std::set<fs::path> key_files;
  const std::vector<double> keys = read_numbers(file, key_name, key_files).values;
  const std::vector<hsize_t> sizes = file.sizes_of(file.object(*data));
  if (sizes.size() != 3 || sizes[0] != keys.size())
    refuse_file(file.path(), fmt::format("{} has {} keys for data of the shape [{}]", key_name, keys.size(),
                                         fmt::join(sizes, ", ")));
  const auto frames_with = [&](Role kind) {
    std::vector<hsize_t> frames;
    for (hsize_t frame = 0; frame < keys.size(); ++frame) {
      if (keys[frame] == static_cast<int>(kind)) frames.push_back(frame);  // roles are in the order of the keys
    }
    return frames;
  };
  InputFile input = gather_frames(file, *data, role, [&](Role kind) -> std::optional<InputFile> {
    if (frames_with(kind).empty()) return std::nullopt;
    InputFile frames = open_dataset(file, *data, Pixel::scalar, frames_with(kind));
    frames.axes = kProjectionAxes;
    turn_back(file, scan, frames);
    return frames;
  });
  input.format = "NXtomo";
  input.linked.merge(key_files);
  if (role != Role::data) return input;

  const std::vector<hsize_t> projections = frames_with(Role::data);
  for (const hsize_t frame : frames_with(Role::flats)) {
    input.flats_before += frame < projections.front() ? 1 : 0;
    input.flats_after += frame > projections.back() ? 1 : 0;
  }
  Groups samples = members_of(file, {scan.entry}, "NXsample", "sample");
  read_nexus_pitch(file, scan, samples, input);
  std::ranges::copy(members_of(file, samples, "NXtransformations", "transformations"), std::back_inserter(samples));
  std::ranges::copy(plots_of(file, scan.entry), std::back_inserter(samples));
  add_angles(file, field_in(file, samples, "rotation_angle").value_or(scan.entry + "/sample/rotation_angle"), input);
  if (input.degrees.size() == keys.size()) {
    std::ranges::transform(projections, input.degrees.begin(), [&](hsize_t frame) { return input.degrees[frame]; });
    input.degrees.resize(projections.size());
  }
  return input;
}

std::vector<std::string> find_signals(const Document& file, const std::string& group) {
  Groups entries = members_of(file, {group}, "NXentry", "entry");
  entries.push_back(group);
  Groups plots = members_of(file, entries, "NXdata", "data");
  plots.push_back(group);
  std::vector<std::string> signals;
  for (const std::string& plot : plots) {
    if (class_of(file, plot) != "NXdata") continue;
    const std::string signal = file.text(file.object(plot + "/"), "signal");
    const std::string name = fmt::format("{}/{}", plot, signal.empty() ? "data" : signal);
    if (file.is_broken(name) || (file.has(name) && file.sizes_of(file.object(name)).size() > 1))
      signals.push_back(name);
  }
  return signals;
}

}  // namespace tomobatch::h5
