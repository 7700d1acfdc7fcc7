#include "io/hdf5_input.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/hdf5_scan.hpp"
#include "io/units.hpp"

namespace tomobatch {
namespace {

using h5::Document;
using h5::Handle;

std::optional<Affine> affine_at(const Document& file, hid_t dataset, const char* name) {
  const std::vector<double> values = file.numbers(dataset, name);
  if (values.size() != 16) return std::nullopt;
  Affine affine{};
  for (int i = 0; i < 16; ++i) affine[i / 4][i % 4] = values[i];
  return affine;
}

InputFile open_image(const Document& file, const std::string& name) {
  h5::require_dataset(file, name);
  const Handle dataset = file.object(name);
  const auto kind = std::ranges::find(kPixelNames, file.text(dataset, "pixel")) - kPixelNames.begin();
  InputFile input = h5::open_dataset(file, name, static_cast<Pixel>(kind % kPixelNames.size()));
  if (const std::vector<double> unit = file.numbers(dataset, "length_unit_um"); unit.size() == 1 && unit[0] > 0)
    input.micrometres = unit[0];
  if (const std::vector<double> sizes = file.numbers(dataset, "element_size_um");
      sizes.size() == 3 && std::ranges::min(sizes) > 0) {
    for (int axis = 0; axis < 3; ++axis) input.set_spacing(axis, sizes[2 - axis] / input.micrometres);
  }
  input.affine = affine_at(file, dataset, "affine").value_or(input.affine);
  if (const std::vector<double> codes = file.numbers(dataset, "nifti_codes"); codes.size() == 2) {
    const auto code = [&](int which) {
      return codes[which] > 0 && codes[which] < 100 ? static_cast<int>(codes[which]) : 0;
    };
    input.space = {code(0), code(1), affine_at(file, dataset, "qform")};
  }
  input.steps = {file.numbers(dataset, "volume_steps"), file.text(dataset, "volume_step_unit")};
  if (const std::vector<double> start = file.numbers(dataset, "volume_start"); !start.empty())
    input.steps.start = start[0];
  return input;
}

[[noreturn]] void refuse_several(const Document& file, const std::vector<h5::NxScan>& scans) {
  std::vector<std::string> names;
  for (const h5::NxScan& scan : scans) {
    const bool shares_entry = std::ranges::count(scans, scan.entry, &h5::NxScan::entry) > 1;
    names.push_back(fmt::format("{}::{}", file.path().filename().string(), shares_entry ? scan.detector : scan.entry));
  }
  refuse_file(file.path(), "it holds several scans. Name one: " + join(names, ", "));
}

InputFile open_group(const Document& file, const std::string& group, Role role) {
  for (const std::string& exchange : {group + "/exchange", group}) {
    if (!exchange.empty() && h5::is_dxchange(file, exchange)) return h5::open_dxchange(file, exchange, role);
  }
  const std::string data = group + "/data";
  if ((file.has(data) || file.is_broken(data)) && (group.empty() || !file.has(group + "/image_key")))
    return open_image(file, data);
  const std::vector<h5::NxScan> scans = h5::find_nxtomo(file, group);
  if (scans.size() == 1) return h5::open_nxtomo(file, scans[0], role);
  if (scans.size() > 1) refuse_several(file, scans);
  if (const std::vector<std::string> signals = h5::find_signals(file, group); signals.size() == 1)
    return open_image(file, signals[0]);
  refuse_file(file.path(),
              fmt::format("{} has no /exchange/data (DXchange), no entry with an image_key (NXtomo), and no /data. {}",
                          group.empty() ? "it" : group, h5::list_images(file, group)));
}

}  // namespace

bool is_hdf5(const fs::path& path) {
  const File file(path, File::Mode::read);
  // A user block, such as MATLAB's, may come first. Its size is a power of two.
  for (std::uint64_t offset = 0; offset < file.size(); offset = std::max<std::uint64_t>(512, 2 * offset)) {
    std::string magic(8, '\0');
    file.read_some(offset, std::as_writable_bytes(std::span(magic)));
    if (magic == "\x89HDF\r\n\x1A\n") return true;
  }
  return false;
}

InputFile open_hdf5_dataset(const fs::path& path, const std::string& name) {
  return open_image(Document(path, Document::Mode::read), name);
}

InputFile open_hdf5(const fs::path& path, const std::string& inner, Role role) {
  const Document file(path, Document::Mode::read);
  if (inner.empty() || inner == "/") return open_group(file, "", role);
  InputFile input = file.has(inner, H5I_GROUP) ? open_group(file, inner, role) : open_image(file, inner);
  input.reading.push_back(inner);
  input.first_spacing.reset();  // it could not be named then
  return input;
}

NumberFile read_hdf5_numbers(const fs::path& path, const std::string& inner) {
  const Document file(path, Document::Mode::read);
  if (inner.empty() || file.has(inner, H5I_GROUP)) {
    InputFile scan = open_hdf5(path, inner);
    if (const std::string& problem = scan.companions["angles"].problem; !problem.empty()) throw ItemError(problem);
    if (scan.degrees.empty()) refuse_file(path, "it holds no scan with angles. Name their dataset: FILE::/inner/path");
    return {scan.degrees, 1, scan.were_radians, scan.all_files()};
  }
  std::set<fs::path> files{path};
  h5::Numbers numbers = h5::read_numbers(file, inner, files);
  const double unit = degrees_in(numbers.unit).value_or(1);
  for (double& value : numbers.values) value *= unit;
  return {numbers.values, numbers.columns, unit != 1, {files.begin(), files.end()}};
}

}  // namespace tomobatch
