// nifticlib parses headers and works out transforms. Voxels are read elsewhere: the library would turn NaN into zero,
// take x.nii's voxels for x.nii.gz, and inflate a file from its start for every slab.
#include "io/nifti.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nifti2_io.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/inflate.hpp"

namespace tomobatch {
namespace {

using Image = std::unique_ptr<nifti_image, decltype(&nifti_image_free)>;

void silence_library() { [[maybe_unused]] static const bool done = (nifti_set_debug_level(0), true); }

std::string extension_of(const fs::path& path) {
  return to_lower(path.string().substr(without_data_extension(path).string().size()));
}

/// The other file of a .hdr and .img pair.
fs::path partner_of(const fs::path& path, const std::string& lower, const std::string& upper) {
  const std::string stem = without_data_extension(path).string();
  std::vector<std::string> endings{lower, upper, lower + ".gz", upper + ".GZ"};
  if (extension_of(path).ends_with(".gz")) std::ranges::reverse(endings);
  for (const std::string& ending : endings) {
    if (std::error_code ignored; fs::exists(stem + ending, ignored)) return stem + ending;
  }
  refuse_file(path, fmt::format("it is one file of a pair, and its {} file is missing", lower));
}

const std::map<int, std::pair<ElementType, Pixel>>& datatypes() {
  using enum ElementType;
  static const std::map<int, std::pair<ElementType, Pixel>> types{{DT_UINT8, {uint8, {}}},
                                                                  {DT_INT8, {int8, {}}},
                                                                  {DT_UINT16, {uint16, {}}},
                                                                  {DT_INT16, {int16, {}}},
                                                                  {DT_UINT32, {uint32, {}}},
                                                                  {DT_INT32, {int32, {}}},
                                                                  {DT_UINT64, {uint64, {}}},
                                                                  {DT_INT64, {int64, {}}},
                                                                  {DT_FLOAT32, {float32, {}}},
                                                                  {DT_FLOAT64, {float64, {}}},
                                                                  {DT_COMPLEX64, {float32, Pixel::complex}},
                                                                  {DT_COMPLEX128, {float64, Pixel::complex}},
                                                                  {DT_RGB24, {uint8, Pixel::rgb}},
                                                                  {DT_RGBA32, {uint8, Pixel::rgba}}};
  return types;
}

void set_type(StoredArray& array, const fs::path& path, int datatype) {
  const auto found = datatypes().find(datatype);
  if (found == datatypes().end()) {
    refuse_file(path,
                fmt::format("its datatype, {} (code {}), is not supported. Convert it to integers, float32 or float64",
                            nifti_datatype_string(datatype), datatype));
  }
  std::tie(array.type, array.pixel) = found->second;
}

const std::map<int, std::string>& step_units() {
  static const std::map<int, std::string> units{{NIFTI_UNITS_SEC, "s"},   {NIFTI_UNITS_MSEC, "ms"},
                                                {NIFTI_UNITS_USEC, "us"}, {NIFTI_UNITS_HZ, "Hz"},
                                                {NIFTI_UNITS_PPM, "ppm"}, {NIFTI_UNITS_RADS, "rad/s"}};
  return units;
}

Affine affine_of(const nifti_dmat44& matrix) {
  Affine affine{};
  for (int row = 0; row < 4; ++row) std::ranges::copy(matrix.m[row], affine[row].begin());
  return affine;
}

nifti_dmat44 matrix_of(const Affine& affine) {
  nifti_dmat44 matrix{};
  for (int row = 0; row < 4; ++row) std::ranges::copy(affine[row], matrix.m[row]);
  return matrix;
}

/// For a header with neither form, nibabel centres the grid and flips x.
Affine assumed_affine(const std::array<double, 3>& spacing, std::span<const Index> sizes) {
  Affine affine{};
  for (int axis = 0; axis < 3; ++axis) {
    affine[axis][axis] = axis == 0 ? -spacing[axis] : spacing[axis];
    affine[axis][3] = -0.5 * static_cast<double>(sizes[axis] - 1) * affine[axis][axis];
  }
  affine[3][3] = 1;
  return affine;
}

void read_space(const nifti_image& image, InputFile& file) {
  WorldSpace& space = file.space.emplace(WorldSpace{std::max(0, image.sform_code), std::max(0, image.qform_code)});
  file.affine = !space.is_stated() ? assumed_affine(file.spacing, file.array.sizes)
                                   : affine_of(space.sform_code > 0 ? image.sto_xyz : image.qto_xyz);
  if (space.qform_code > 0 && affine_of(image.qto_xyz) != file.affine) space.qform = affine_of(image.qto_xyz);
  for (std::size_t axis = 3; axis < file.shape.size(); ++axis) file.steps.sizes.push_back(image.pixdim[axis + 1]);
  if (const auto unit = step_units().find(image.time_units); unit != step_units().end()) file.steps.unit = unit->second;
  file.steps.start = image.toffset;
}

void write_space(const Layout& layout, nifti_image& image) {
  WorldSpace space = layout.space.value_or(WorldSpace{NIFTI_XFORM_SCANNER_ANAT, NIFTI_XFORM_SCANNER_ANAT});
  // Without a code, a reader would not see where a crop has moved the grid.
  if (!space.is_stated() && layout.affine != assumed_affine(layout.spacing, layout.shape()))
    space.sform_code = NIFTI_XFORM_ALIGNED_ANAT;
  image.sto_xyz = matrix_of(layout.affine);
  image.sform_code = space.sform_code;
  image.qform_code = space.qform_code;
  nifti_dmat44_to_quatern(matrix_of(space.qform.value_or(layout.affine)), &image.quatern_b, &image.quatern_c,
                          &image.quatern_d, &image.qoffset_x, &image.qoffset_y, &image.qoffset_z, nullptr, nullptr,
                          nullptr, &image.qfac);
  image.dx = layout.spacing[0];
  image.dy = layout.spacing[1];
  image.dz = layout.spacing[2];
  const std::array steps{&image.dt, &image.du, &image.dv, &image.dw};
  for (std::size_t axis = 0; axis < std::min(steps.size(), layout.steps.sizes.size()); ++axis)
    *steps[axis] = layout.steps.sizes[axis];
  for (const auto& [code, name] : step_units()) image.time_units = name == layout.steps.unit ? code : image.time_units;
  image.toffset = layout.steps.start;
}

/// The library would mend a bad size or offset in silence, so those come from the header itself.
template <class Header>
void parse(InputFile& file, std::span<const std::byte> bytes, nifti_image* (*convert)(Header, const char*)) {
  const fs::path& path = file.path;
  Header header{};
  if (bytes.size() < sizeof(header))
    refuse_file(path, "the file is truncated within its header. Copy it again from its source");
  std::memcpy(&header, bytes.data(), sizeof(header));
  const int version = NIFTI_VERSION(header);
  file.format = version == 0 ? "Analyze" : fmt::format("NIfTI-{}", version);
  file.array.swap_bytes = header.sizeof_hdr != sizeof(header);
  if (file.array.swap_bytes) swap_nifti_header(&header, sizeof(header) == sizeof(nifti_2_header) ? 2 : 1);

  const Index axes = header.dim[0];
  if (axes < 1 || axes > 7) refuse_file(path, fmt::format("its header is damaged: it claims {} axes", axes));
  double voxels = 1;
  for (int axis = 1; axis <= axes; ++axis) {
    file.shape.push_back(Index{header.dim[axis]});
    voxels *= static_cast<double>(file.shape.back());
  }
  if (std::ranges::min(file.shape) < 1 || voxels > 1e15) {
    refuse_file(path,
                fmt::format("its header is damaged: it claims {} voxels. An axis of more than 32767 needs NIfTI-2",
                            fmt::join(file.shape, " x ")));
  }
  set_type(file.array, path, header.datatype);
  file.array.sizes = {1, 1, 1};
  for (int axis = 0; axis < axes; ++axis) (axis < 3 ? file.array.sizes[axis] : file.array.volumes) *= file.shape[axis];

  const auto offset = static_cast<double>(header.vox_offset);
  if (!(offset >= 0 && offset < 1e10)) refuse_file(path, "its header is damaged: vox_offset is out of range");
  const bool single = !extension_of(path).starts_with(".hdr");
  if (single && (version == 0 || !NIFTI_ONEFILE(header)))
    refuse_file(path, "it is not a NIfTI file: the header's magic word is wrong");
  file.array.path = single ? path : partner_of(path, ".img", ".IMG");
  file.array.offset = std::max<std::uint64_t>(static_cast<std::uint64_t>(offset), single ? sizeof(header) + 4 : 0);

  const Image image(convert(header, nullptr), nifti_image_free);
  if (!image) refuse_file(path, "its header is damaged");
  if (header.scl_slope != 0 && std::isfinite(header.scl_slope) && !is_colour(file.array.pixel)) {
    file.array.slope = header.scl_slope;
    file.array.intercept = image->scl_inter;
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double spacing = std::abs(header.pixdim[axis + 1]);
    file.spacing[axis] = spacing > 0 && std::isfinite(spacing) ? spacing : 1;
  }
  file.micrometres = image->xyz_units == NIFTI_UNITS_METER ? 1e6 : image->xyz_units == NIFTI_UNITS_MICRON ? 1 : 1000;
  read_space(*image, file);
}

void check_file_size(const StoredArray& array) {
  constexpr std::uint64_t kBestDeflateRatio = 1040;
  const std::uint64_t size = File(array.path, File::Mode::read).size();
  if (size * (array.compressed ? kBestDeflateRatio : 1) >= array.end_offset()) return;
  refuse_file(
      array.path,
      fmt::format("the file is truncated: it has {} bytes, but its header describes {}. Copy it again from its source",
                  size, array.end_offset()));
}

Image image_of(const Layout& layout, const StoredArray& array) {
  const std::vector<Index> shape = layout.shape();
  std::array<std::int64_t, 8> dims{std::ssize(shape), 1, 1, 1, 1, 1, 1, 1};
  if (shape.size() >= dims.size()) throw ItemError("NIfTI holds at most seven axes");
  std::ranges::copy(shape, dims.begin() + 1);
  const auto datatype = std::ranges::find_if(
      datatypes(), [&](const auto& known) { return known.second == std::pair(array.type, array.pixel); });
  Image image(nifti_make_new_nim(dims.data(), datatype->first, 0), nifti_image_free);
  if (!image) throw ResourceError("nifticlib could not make a header");
  image->xyz_units = layout.micrometres == 1e6 ? NIFTI_UNITS_METER
                     : layout.micrometres == 1 ? NIFTI_UNITS_MICRON
                                               : NIFTI_UNITS_MM;
  write_space(layout, *image);
  if (array.slope != 1 || array.intercept != 0) image->scl_slope = array.slope, image->scl_inter = array.intercept;
  image->iname_offset = static_cast<std::int64_t>(array.offset);
  return image;
}

bool needs_version_2(const Layout& layout) {
  return std::ranges::max(layout.shape()) > std::numeric_limits<std::int16_t>::max();
}

constexpr std::size_t kExtenderBytes = 4;  // zeros, for no extensions

template <class Header>
std::string header_of(const nifti_image& image, int (*convert)(const nifti_image*, Header*)) {
  Header header{};
  if (convert(&image, &header) != 0) throw ItemError("nifticlib could not make a header");
  // Some readers take a form whatever its code, and the library writes only one that has a code.
  header.quatern_b = image.quatern_b, header.quatern_c = image.quatern_c, header.quatern_d = image.quatern_d;
  header.qoffset_x = image.qoffset_x, header.qoffset_y = image.qoffset_y, header.qoffset_z = image.qoffset_z;
  header.pixdim[0] = image.qfac;
  // For NIfTI-2 the library leaves out the rest of the magic word, and picks the first part by NIfTI-1's file types.
  if constexpr (std::is_same_v<Header, nifti_2_header>)
    std::memcpy(header.magic, "n+2\0\r\n\032\n", sizeof(header.magic));
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

}  // namespace

bool is_nifti(const fs::path& path) {
  std::uint32_t size = 0;
  open_bytes(path)->read_some(0, std::as_writable_bytes(std::span(&size, 1)));
  size = std::min(size, __builtin_bswap32(size));
  return size == sizeof(nifti_1_header) || size == sizeof(nifti_2_header);
}

InputFile open_nifti(const fs::path& path) {
  silence_library();
  InputFile file;
  file.path = extension_of(path).starts_with(".img") ? partner_of(path, ".hdr", ".HDR") : path;
  std::array<std::byte, sizeof(nifti_2_header)> buffer{};
  const std::unique_ptr<ByteSource> source = open_bytes(file.path);
  const auto bytes = std::span(buffer).first(source->read_some(0, buffer));
  std::uint32_t size = 0;
  std::memcpy(&size, buffer.data(), sizeof(size));
  size = std::min(size, __builtin_bswap32(size));
  if (size == sizeof(nifti_1_header)) {
    parse<nifti_1_header>(file, bytes, nifti_convert_n1hdr2nim);
  } else if (size == sizeof(nifti_2_header)) {
    parse<nifti_2_header>(file, bytes, nifti_convert_n2hdr2nim);
  } else {
    refuse_file(file.path, "it is not a NIfTI file, nor the header of a pair");
  }
  // An .img has no header, so its voxels could look like gzip.
  file.array.compressed =
      file.array.path == file.path ? source->is_compressed() : extension_of(file.array.path).ends_with(".gz");
  file.array.inflate = open_bytes;
  check_file_size(file.array);
  if (file.array.compressed) file.format += ", gzip";
  if (file.array.path != file.path) file.members = {file.array.path};
  return file;
}

std::size_t nifti_header_bytes(const Layout& layout, const std::string& signature) {
  const std::size_t own = needs_version_2(layout) ? sizeof(nifti_2_header) : sizeof(nifti_1_header);
  return round_up<std::size_t>(own + kExtenderBytes + signature.size(), 16);
}

std::string nifti_header(const Layout& layout, const StoredArray& array, const std::string& signature) {
  silence_library();
  const Image image = image_of(layout, array);
  image->nifti_type = needs_version_2(layout) ? NIFTI_FTYPE_NIFTI2_1 : NIFTI_FTYPE_NIFTI1_1;
  std::string header =
      needs_version_2(layout) ? header_of(*image, nifti_convert_nim2n2hdr) : header_of(*image, nifti_convert_nim2n1hdr);
  // Readers skip what lies before vox_offset, where they would carry a field of the header on into other files.
  header += std::string(kExtenderBytes, '\0') + signature;
  header.resize(array.offset);
  return header;
}

}  // namespace tomobatch
