#include "io/result_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/stop.hpp"
#include "core/text.hpp"
#include "io/hdf5.hpp"

namespace tomobatch {
namespace {

using h5::Document;
using h5::Handle;

constexpr std::size_t kWarningBytes = 2048;
constexpr hsize_t kChunkValues = 1 << 18;

std::vector<hsize_t> data_sizes(const Layout& layout) {
  const std::vector<Index> shape = layout.shape();
  return {shape.rbegin(), shape.rend()};
}

/// Whole lines of one plane, so that a viewer inflates little more than it shows.
std::vector<hsize_t> chunk_of(const std::vector<hsize_t>& sizes) {
  std::vector<hsize_t> chunk(sizes.size(), 1);
  chunk.back() = std::min(sizes.back(), kChunkValues);
  chunk.end()[-2] = std::min(sizes.end()[-2], kChunkValues / chunk.back());
  return chunk;
}

Handle create_dataset(const Document& file, const char* name, const std::vector<hsize_t>& sizes, bool compressed) {
  const Handle options = file.own(H5Pcreate(H5P_DATASET_CREATE));
  if (compressed) {
    file.check(H5Pset_chunk(options, static_cast<int>(sizes.size()), chunk_of(sizes).data()));
    file.check(H5Pset_shuffle(options));
    file.check(H5Pset_deflate(options, 1));
  } else {
    file.check(H5Pset_alloc_time(options, H5D_ALLOC_TIME_EARLY));
    file.check(H5Pset_fill_time(options, H5D_FILL_TIME_NEVER));
  }
  return file.own(
      H5Dcreate2(file.root(), name, H5T_NATIVE_FLOAT, file.space(sizes), H5P_DEFAULT, options, H5P_DEFAULT));
}

void write_totals(const Document& file, hid_t data, const ResultTotals& totals) {
  const Summary& values = totals.values;
  file.set_number(data, "min", values.count > 0 ? values.min : NAN);
  file.set_number(data, "max", values.count > 0 ? values.max : NAN);
  file.set_number(data, "mean", values.count > 0 ? values.sum / static_cast<double>(values.count) : NAN);
  file.set_number(file.root(), "seconds", totals.seconds);
  std::string warnings = join(totals.warnings, "\n").substr(0, kWarningBytes - 1);
  warnings.resize(kWarningBytes);
  file.set(file.root(), "warnings", file.text_type(kWarningBytes), warnings.data());
}

ResultOffsets lay_out(const Document& file, const ResultHeader& header, const ResultTotals& totals, bool compressed) {
  file.set_text(file.root(), "format", "tomobatch");
  file.set(file.root(), "format_version", H5T_NATIVE_INT, &kFormatVersion);
  file.set_text(file.root(), "version", TOMOBATCH_VERSION);
  file.set_text(file.root(), "source", header.source);
  file.set_text(file.root(), "device", header.device);
  file.set_text(file.root(), "job", header.job);
  file.set_text(file.root(), "recipe", header.recipe);
  if (header.center) file.set_number(file.root(), "center", *header.center);

  const Layout& layout = header.layout;
  const Handle data = create_dataset(file, "data", data_sizes(layout), compressed);
  file.set(data, "affine", H5T_NATIVE_DOUBLE, layout.affine.data(), std::array<hsize_t, 2>{4, 4});
  const std::array element_size{layout.spacing[2] * layout.micrometres, layout.spacing[1] * layout.micrometres,
                                layout.spacing[0] * layout.micrometres};
  file.set(data, "element_size_um", H5T_NATIVE_DOUBLE, element_size.data(), std::array<hsize_t, 1>{3});
  file.set_text(data, "content", layout.domain == Domain::volume ? "volume" : "projections");
  file.set_number(data, "length_unit_um", layout.micrometres);
  write_totals(file, data, totals);

  ResultOffsets offsets{H5Dget_offset(data), 0};
  if (header.residual_columns > 0) {
    std::vector<hsize_t> sizes(layout.outer.rbegin(), layout.outer.rend());
    sizes.push_back(layout.extent.slices);
    sizes.push_back(header.residual_columns);
    offsets.residual = H5Dget_offset(create_dataset(file, "residual", sizes, compressed));
  }
  return offsets;
}

void copy_chunks(const Document& from, const Document& to, const char* name) {
  const Handle source = from.own(H5Dopen2(from.root(), name, H5P_DEFAULT));
  const Handle target = to.own(H5Dopen2(to.root(), name, H5P_DEFAULT));
  const std::vector<hsize_t> sizes = from.sizes_of(source);
  const std::vector<hsize_t> chunk = chunk_of(sizes);
  const Handle selection = from.space(sizes);
  std::vector<float> values(kChunkValues);
  std::vector<hsize_t> start(sizes.size());
  std::vector<hsize_t> count(sizes.size());
  while (start[0] < sizes[0]) {
    throw_if_stopped();
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
      count[axis] = std::min(chunk[axis], sizes[axis] - start[axis]);
    from.check(H5Sselect_hyperslab(selection, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    from.check(H5Dread(source, H5T_NATIVE_FLOAT, from.space(count), selection, H5P_DEFAULT, values.data()));
    to.check(H5Dwrite(target, H5T_NATIVE_FLOAT, to.space(count), selection, H5P_DEFAULT, values.data()));
    for (std::size_t axis = sizes.size() - 1; (start[axis] += chunk[axis]) >= sizes[axis] && axis > 0; --axis)
      start[axis] = 0;
  }
  to.check(H5Dflush(target));  // a handle's destructor could not report a full disk
}

}  // namespace

ResultOffsets create_result(const fs::path& path, const ResultHeader& header) {
  Document file(path, Document::Mode::create);
  const ResultOffsets offsets = lay_out(file, header, {}, false);
  file.close();
  return offsets;
}

void finish_result(const fs::path& path, const ResultTotals& totals) {
  Document file(path, Document::Mode::update);
  write_totals(file, file.own(H5Dopen2(file.root(), "data", H5P_DEFAULT)), totals);
  file.close();
}

void compress_result(const fs::path& from, const fs::path& to, const ResultHeader& header, const ResultTotals& totals) {
  const Document source(from, Document::Mode::read);
  Document target(to, Document::Mode::create);
  lay_out(target, header, totals, true);
  copy_chunks(source, target, "data");
  if (header.residual_columns > 0) copy_chunks(source, target, "residual");
  target.close();
}

bool is_hdf5(const fs::path& path) {
  std::string magic(8, '\0');
  File(path, File::Mode::read).read_some(0, std::as_writable_bytes(std::span(magic)));
  return magic == "\x89HDF\r\n\x1A\n";
}

ResultInfo read_result(const fs::path& path) {
  const Document file(path, Document::Mode::read);
  const auto number = [&](hid_t object, const char* name) {
    const std::vector<double> values = file.numbers(object, name);
    return values.empty() ? std::nullopt : std::optional(values[0]);
  };
  if (file.text(file.root(), "format") != "tomobatch")
    throw ItemError(path.string() + ": it is not the result of an item of tomobatch");
  const double format_version = number(file.root(), "format_version").value_or(0);
  if (format_version != kFormatVersion) {
    throw ItemError(fmt::format("{}: it has format version {}, which this tomobatch does not know. Install a later one",
                                path.string(), format_version));
  }
  const Handle data = file.own(H5Dopen2(file.root(), "data", H5P_DEFAULT));
  const std::vector<hsize_t> sizes = file.sizes_of(data);
  return {.format_version = kFormatVersion,
          .version = file.text(file.root(), "version"),
          .source = file.text(file.root(), "source"),
          .device = file.text(file.root(), "device"),
          .job = file.text(file.root(), "job"),
          .recipe = file.text(file.root(), "recipe"),
          .warnings = split(file.text(file.root(), "warnings"), "\n"),
          .shape = {sizes.rbegin(), sizes.rend()},
          .element_size_um = file.numbers(data, "element_size_um"),
          .center = number(file.root(), "center"),
          .min = number(data, "min").value_or(NAN),
          .max = number(data, "max").value_or(NAN),
          .mean = number(data, "mean").value_or(NAN),
          .seconds = number(file.root(), "seconds").value_or(0)};
}

}  // namespace tomobatch
