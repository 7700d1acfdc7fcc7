#include "io/result_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_copy.hpp"

namespace tomobatch {
namespace {

using h5::Document;
using h5::Handle;

constexpr std::size_t kWarningBytes = 2048;
constexpr hsize_t kChunkValues = 1 << 18;

Table table_of(const std::string& name, const Layout& layout) {
  const std::vector<Index> shape = layout.shape();
  Table table{name, {shape.rbegin(), shape.rend()}, StoredArray::for_result(layout, {}, 0).type};
  if (layout.channels() > 1) table.sizes.push_back(layout.channels());
  return table;
}

hid_t library_type(ElementType type) {
  if (type == ElementType::uint8) return H5T_NATIVE_UINT8;
  if (type == ElementType::uint64) return H5T_NATIVE_UINT64;
  return type == ElementType::float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

/// Whole lines of one plane, so that a viewer inflates little more than it shows.
std::vector<hsize_t> chunk_of(const std::vector<hsize_t>& sizes, std::size_t plane_axes) {
  std::vector<hsize_t> chunk(sizes.size(), 1);
  hsize_t room = kChunkValues;
  for (std::size_t axis = sizes.size(); axis-- > 0 && axis + plane_axes >= sizes.size(); room /= chunk[axis])
    chunk[axis] = std::min(sizes[axis], room);  // once an axis is cut, no room is left for those before it
  return chunk;
}

/// Compressed if it has `plane_axes`.
Handle create_dataset(const Document& file, const Table& table, std::size_t plane_axes) {
  const std::vector<hsize_t> sizes(table.sizes.begin(), table.sizes.end());
  const Handle options = file.own(H5Pcreate(H5P_DATASET_CREATE));
  if (plane_axes > 0) {
    file.check(H5Pset_chunk(options, static_cast<int>(sizes.size()), chunk_of(sizes, plane_axes).data()));
    file.check(H5Pset_shuffle(options));
    file.check(H5Pset_deflate(options, 1));
  } else {
    file.check(H5Pset_alloc_time(options, H5D_ALLOC_TIME_EARLY));
    file.check(H5Pset_fill_time(options, H5D_FILL_TIME_NEVER));
  }
  return file.own(H5Dcreate2(file.root(), table.name.c_str(), library_type(table.type), file.space(sizes),
                             file.link_options(), options, H5P_DEFAULT));
}

/// Without /data, its attributes are those of the root.
Handle bearer_of(const Document& file, const std::string& name) {
  return file.object(name == "data" && !file.has(name) ? "/" : name);
}

void write_totals(const Document& file, const ResultTotals& totals) {
  for (const auto& [name, values] : totals.values) {
    const Handle image = bearer_of(file, name);
    file.set_number(image, "min", values.count > 0 ? values.min : NAN);
    file.set_number(image, "max", values.count > 0 ? values.max : NAN);
    file.set_number(image, "mean", values.count > 0 ? values.sum / static_cast<double>(values.count) : NAN);
  }
  for (const auto& [object, name, values] : totals.attributes) {
    const std::vector<hsize_t> sizes(values.size() > 1 ? 1 : 0, values.size());
    file.set(bearer_of(file, object), name.c_str(), H5T_NATIVE_DOUBLE, values.data(), sizes);
  }
  file.set_number(file.root(), "seconds", totals.seconds);
  std::string warnings = join(totals.warnings, "\n").substr(0, kWarningBytes - 1);
  warnings.resize(kWarningBytes);
  file.set(file.root(), "warnings", file.text_type(kWarningBytes), warnings.data());
}

void describe_image(const Document& file, hid_t image, const Layout& layout) {
  file.set(image, "affine", H5T_NATIVE_DOUBLE, layout.affine.data(), std::array<hsize_t, 2>{4, 4});
  const std::array element_size{layout.spacing[2] * layout.micrometres, layout.spacing[1] * layout.micrometres,
                                layout.spacing[0] * layout.micrometres};
  file.set(image, "element_size_um", H5T_NATIVE_DOUBLE, element_size.data(), std::array<hsize_t, 1>{3});
  file.set_text(image, "content", layout.domain == Domain::volume ? "volume" : "projections");
  file.set_text(image, "pixel", std::string(name_of(layout.pixel)));
  file.set_number(image, "length_unit_um", layout.micrometres);
  if (const std::optional<WorldSpace>& space = layout.space) {
    file.set(image, "nifti_codes", H5T_NATIVE_INT, std::array{space->sform_code, space->qform_code}.data(),
             std::array<hsize_t, 1>{2});
    if (space->qform) file.set(image, "qform", H5T_NATIVE_DOUBLE, space->qform->data(), std::array<hsize_t, 2>{4, 4});
  }
  if (const OuterSteps& steps = layout.steps; !steps.sizes.empty()) {
    file.set(image, "volume_steps", H5T_NATIVE_DOUBLE, steps.sizes.data(), std::array<hsize_t, 1>{steps.sizes.size()});
    file.set_text(image, "volume_step_unit", steps.unit);
    file.set_number(image, "volume_start", steps.start);
  }
}

/// The chain of NeXus defaults that leads a viewer to /data.
void add_default_plot(const Document& file) {
  file.set_text(file.root(), "NX_class", "NXroot");
  file.set_text(file.root(), "default", "entry");
  file.check(H5Lcreate_hard(file.root(), "data", file.root(), "entry/plot/data", file.link_options(), H5P_DEFAULT));
  file.set_text(file.object("entry"), "NX_class", "NXentry");
  file.set_text(file.object("entry"), "default", "plot");
  file.set_text(file.object("entry/plot"), "NX_class", "NXdata");
  file.set_text(file.object("entry/plot"), "signal", "data");
}

ResultOffsets lay_out(const Document& file, const ResultHeader& header, bool compressed) {
  file.set_text(file.root(), "format", "tomobatch");
  file.set(file.root(), "format_version", H5T_NATIVE_INT, &kFormatVersion);
  file.set_text(file.root(), "version", TOMOBATCH_VERSION);
  file.set_text(file.root(), "source", header.source);
  file.set_text(file.root(), "device", header.device);
  file.set_text(file.root(), "job", header.job);
  file.set_text(file.root(), "recipe", header.recipe);
  if (!header.pictures.empty()) {
    file.set_text(file.root(), "pictures", join(header.pictures, "/"));
    file.set_number(file.root(), "pictures_signed", 1);
  }

  ResultOffsets offsets;
  ResultTotals reserved{.attributes = header.attributes};
  for (const auto& [name, layout] : header.images) {
    const Handle image = create_dataset(file, table_of(name, layout), !compressed ? 0 : layout.channels() > 1 ? 3 : 2);
    describe_image(file, image, layout);
    if (layout.pixel != Pixel::complex)
      file.set_text(image, "interpretation", is_colour(layout.pixel) ? "rgba-image" : "image");
    offsets[name] = H5Dget_offset(image);
    reserved.values[name] = {};
  }
  for (const Table& table : header.tables)
    offsets[table.name] = H5Dget_offset(create_dataset(file, table, compressed ? table.sizes.size() : 0));
  header.unstored ? describe_image(file, file.root(), *header.unstored) : add_default_plot(file);
  reserved.values["data"] = {};
  write_totals(file, reserved);
  return offsets;
}

}  // namespace

ResultOffsets create_result(const fs::path& path, const ResultHeader& header) {
  Document file(path, Document::Mode::create);
  ResultOffsets offsets = lay_out(file, header, false);
  file.close();
  return offsets;
}

void finish_result(const fs::path& path, const ResultTotals& totals) {
  Document file(path, Document::Mode::write);
  write_totals(file, totals);
  file.close();
}

void compress_result(const fs::path& from, const fs::path& to, const ResultHeader& header, const ResultTotals& totals,
                     const Compressors& compressors) {
  Document source(from, Document::Mode::read);
  Document target(to, Document::Mode::create);
  const ResultOffsets datasets = lay_out(target, header, true);
  write_totals(target, totals);
  source.unlock();
  target.unlock();
  for (const auto& [name, offset] : datasets) h5::deflate_values(source, target, name, compressors);
  target.close();
}

void write_table(const File& file, std::uint64_t offset, ElementType type, Index first,
                 std::span<const double> values) {
  const auto write = [&]<class T>(T /*type*/) {
    const std::vector<T> stored(values.begin(), values.end());
    file.write(offset + first * sizeof(T), std::as_bytes(std::span(stored)));
  };
  if (type == ElementType::uint64) return write(std::uint64_t{});
  if (type == ElementType::float32) return write(float{});
  write(double{});
}

bool is_result(const fs::path& path) {
  const Document file(path, Document::Mode::read);
  return file.text(file.root(), "format") == "tomobatch";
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
  const Handle data = bearer_of(file, "data");
  ResultInfo info{.format_version = kFormatVersion,
                  .version = file.text(file.root(), "version"),
                  .source = file.text(file.root(), "source"),
                  .device = file.text(file.root(), "device"),
                  .job = file.text(file.root(), "job"),
                  .recipe = file.text(file.root(), "recipe"),
                  .warnings = split(file.text(file.root(), "warnings"), "\n"),
                  .pictures = split(file.text(file.root(), "pictures"), "/"),
                  .pictures_signed = number(file.root(), "pictures_signed").has_value(),
                  .has_data = file.has("data"),
                  .holds_projections = file.text(data, "content") == "projections",
                  .export_range = file.numbers(file.root(), "export_range"),
                  .centers = file.numbers(file.root(), "center"),
                  .min = number(data, "min").value_or(NAN),
                  .max = number(data, "max").value_or(NAN),
                  .mean = number(data, "mean").value_or(NAN),
                  .seconds = number(file.root(), "seconds").value_or(0),
                  .weight = number(file.root(), "weight")};
  for (const char* name : {"rmse", "psnr", "ssim"}) {
    if (const std::optional<double> score = number(data, name)) info.scores.emplace_back(name, *score);
  }
  return info;
}

std::vector<double> read_middle_line(const fs::path& path, const std::string& table) {
  const Document file(path, Document::Mode::read);
  if (!file.has(table)) return {};
  const Handle dataset = file.object(table);
  const std::vector<hsize_t> sizes = file.sizes_of(dataset);
  std::vector<hsize_t> others(sizes.size());
  if (sizes.size() > 1) others.end()[-2] = sizes.end()[-2] / 2;
  return file.line_of(dataset, others);
}

std::optional<double> read_last_residual(const fs::path& path) {
  const Document file(path, Document::Mode::read);
  if (!file.has("residual")) return std::nullopt;
  const Handle dataset = file.object("residual");
  const std::vector<hsize_t> sizes = file.sizes_of(dataset);
  if (sizes.size() < 2) return std::nullopt;
  const hsize_t lines = std::reduce(sizes.begin(), sizes.end() - 1, hsize_t{1}, std::multiplies());
  double squares = 0;
  std::vector<hsize_t> at(sizes.size() - 1);
  for (hsize_t line = 0; line < lines; ++line) {
    for (hsize_t axis = at.size(), rest = line; axis-- > 0; rest /= sizes[axis]) at[axis] = rest % sizes[axis];
    std::vector<double> norms = file.line_of(dataset, at);
    std::erase_if(norms, [](double norm) { return std::isnan(norm); });  // after an early stop
    if (!norms.empty()) squares += norms.back() * norms.back();
  }
  return std::sqrt(squares);
}

std::string job_behind(const fs::path& path, const std::string& dataset) {
  const Document file(path, Document::Mode::read);
  fs::path group = fs::path("/") / dataset;
  while (group.has_relative_path() && !file.has(group, H5I_GROUP)) group = group.parent_path();
  return file.text(file.object(group), "job");
}

std::vector<std::string> dataset_names(const fs::path& path) {
  return Document(path, Document::Mode::read).dataset_names();
}

}  // namespace tomobatch
