// nifticlib parses headers and works out transforms. Voxels are read elsewhere: the library would turn NaN into zero,
// take x.nii's voxels for x.nii.gz, and inflate a file from its start for every slab.
#include "io/nifti.hpp"

#include <fmt/format.h>
#include <nifti2_io.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

using Image = std::unique_ptr<nifti_image, decltype(&nifti_image_free)>;

[[noreturn]] void refuse(const fs::path& path, std::string_view reason) {
  throw ItemError(fmt::format("{}: {}", path.string(), reason));
}

void silence_library() { [[maybe_unused]] static const bool done = (nifti_set_debug_level(0), true); }

std::string extension_of(const fs::path& path) {
  return to_lower(path.string().substr(without_nifti_extension(path).string().size()));
}

/// The other file of a .hdr and .img pair.
fs::path partner_of(const fs::path& path, const std::string& lower, const std::string& upper) {
  const std::string stem = without_nifti_extension(path).string();
  std::vector<std::string> endings{lower, upper, lower + ".gz", upper + ".GZ"};
  if (extension_of(path).ends_with(".gz")) std::ranges::reverse(endings);
  for (const std::string& ending : endings) {
    if (std::error_code ignored; fs::exists(stem + ending, ignored)) return stem + ending;
  }
  refuse(path, fmt::format("it is one file of a pair, and its {} file is missing", lower));
}

ElementType element_type(const fs::path& path, int datatype) {
  static const std::map<int, ElementType> types{{DT_UINT8, ElementType::uint8},     {DT_INT8, ElementType::int8},
                                                {DT_UINT16, ElementType::uint16},   {DT_INT16, ElementType::int16},
                                                {DT_UINT32, ElementType::uint32},   {DT_INT32, ElementType::int32},
                                                {DT_UINT64, ElementType::uint64},   {DT_INT64, ElementType::int64},
                                                {DT_FLOAT32, ElementType::float32}, {DT_FLOAT64, ElementType::float64}};
  if (const auto found = types.find(datatype); found != types.end()) return found->second;
  refuse(path, fmt::format("its datatype, {} (code {}), is not supported. Convert it to integers, float32 or float64",
                           nifti_datatype_string(datatype), datatype));
}

Affine affine_of(const nifti_image& image, const NiftiFile& file) {
  Affine affine{};
  if (image.sform_code > 0 || image.qform_code > 0) {
    const nifti_dmat44& chosen = image.sform_code > 0 ? image.sto_xyz : image.qto_xyz;
    for (int row = 0; row < 4; ++row) std::ranges::copy(chosen.m[row], affine[row].begin());
    return affine;
  }
  // With neither, nibabel centres the grid and flips x.
  for (int axis = 0; axis < 3; ++axis) {
    affine[axis][axis] = axis == 0 ? -file.spacing[axis] : file.spacing[axis];
    affine[axis][3] = -0.5 * static_cast<double>(file.array.sizes[axis] - 1) * affine[axis][axis];
  }
  affine[3][3] = 1;
  return affine;
}

/// The library would mend a bad size or offset in silence, so those come from the header itself.
template <class Header>
void parse(NiftiFile& file, std::span<const std::byte> bytes, nifti_image* (*convert)(Header, const char*)) {
  const fs::path& path = file.header_path;
  Header header{};
  if (bytes.size() < sizeof(header))
    refuse(path, "the file is truncated within its header. Copy it again from its source");
  std::memcpy(&header, bytes.data(), sizeof(header));
  file.version = NIFTI_VERSION(header);
  file.array.swap_bytes = header.sizeof_hdr != sizeof(header);
  if (file.array.swap_bytes) swap_nifti_header(&header, sizeof(header) == sizeof(nifti_2_header) ? 2 : 1);

  const Index axes = header.dim[0];
  if (axes < 1 || axes > 7) refuse(path, fmt::format("its header is damaged: it claims {} axes", axes));
  double voxels = 1;
  for (int axis = 1; axis <= axes; ++axis) {
    file.shape.push_back(Index{header.dim[axis]});
    voxels *= static_cast<double>(file.shape.back());
  }
  if (std::ranges::min(file.shape) < 1 || voxels > 1e15) {
    refuse(path, fmt::format("its header is damaged: it claims {} voxels. An axis of more than 32767 needs NIfTI-2",
                             fmt::join(file.shape, " x ")));
  }
  file.array.type = element_type(path, header.datatype);
  file.array.sizes = {1, 1, 1};
  for (int axis = 0; axis < axes; ++axis) (axis < 3 ? file.array.sizes[axis] : file.array.volumes) *= file.shape[axis];

  const auto offset = static_cast<double>(header.vox_offset);
  if (!(offset >= 0 && offset < 1e10)) refuse(path, "its header is damaged: vox_offset is out of range");
  const bool single = !extension_of(path).starts_with(".hdr");
  if (single && (file.version == 0 || !NIFTI_ONEFILE(header)))
    refuse(path, "it is not a NIfTI file: the header's magic word is wrong");
  file.array.path = single ? path : partner_of(path, ".img", ".IMG");
  file.array.offset = std::max<std::uint64_t>(static_cast<std::uint64_t>(offset), single ? sizeof(header) + 4 : 0);

  const Image image(convert(header, nullptr), nifti_image_free);
  if (!image) refuse(path, "its header is damaged");
  if (header.scl_slope != 0 && std::isfinite(header.scl_slope)) {
    file.array.slope = header.scl_slope;
    file.array.intercept = image->scl_inter;
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double spacing = std::abs(header.pixdim[axis + 1]);
    file.spacing[axis] = spacing > 0 && std::isfinite(spacing) ? spacing : 1;
  }
  file.micrometres = image->xyz_units == NIFTI_UNITS_METER ? 1e6 : image->xyz_units == NIFTI_UNITS_MICRON ? 1 : 1000;
  file.affine = affine_of(*image, file);
}

void check_file_size(const StoredArray& array) {
  constexpr std::uint64_t kBestDeflateRatio = 1040;
  const std::uint64_t size = File(array.path, File::Mode::read).size();
  if (size * (array.compressed ? kBestDeflateRatio : 1) >= array.end_offset()) return;
  refuse(
      array.path,
      fmt::format("the file is truncated: it has {} bytes, but its header describes {}. Copy it again from its source",
                  size, array.end_offset()));
}

}  // namespace

fs::path without_nifti_extension(const fs::path& path) {
  fs::path stem = path;
  if (to_lower(stem.extension().string()) == ".gz") stem.replace_extension();
  const std::string extension = to_lower(stem.extension().string());
  return extension == ".nii" || extension == ".hdr" || extension == ".img" ? stem.replace_extension() : stem;
}

NiftiFile open_nifti(const fs::path& path) {
  silence_library();
  NiftiFile file;
  file.header_path = extension_of(path).starts_with(".img") ? partner_of(path, ".hdr", ".HDR") : path;
  std::array<std::byte, sizeof(nifti_2_header)> buffer{};
  const std::unique_ptr<ByteSource> source = open_bytes(file.header_path);
  const auto bytes = std::span(buffer).first(source->read_some(0, buffer));
  std::uint32_t size = 0;
  std::memcpy(&size, buffer.data(), sizeof(size));
  size = std::min(size, __builtin_bswap32(size));
  if (size == sizeof(nifti_1_header)) {
    parse<nifti_1_header>(file, bytes, nifti_convert_n1hdr2nim);
  } else if (size == sizeof(nifti_2_header)) {
    parse<nifti_2_header>(file, bytes, nifti_convert_n2hdr2nim);
  } else {
    refuse(file.header_path,
           bytes.empty() ? "the file is empty" : "it is not a NIfTI file. Convert it, or leave it out of the pattern");
  }
  // An .img has no header, so its voxels could look like gzip.
  file.array.compressed =
      file.array.path == file.header_path ? source->is_compressed() : extension_of(file.array.path).ends_with(".gz");
  check_file_size(file.array);
  return file;
}

Layout NiftiFile::layout(Domain domain, AxisOrder axes) const {
  Layout result{.domain = domain,
                .extent = {array.sizes[axes.column], array.sizes[axes.line], array.sizes[axes.slice]},
                .axes = axes,
                .affine = affine,
                .micrometres = micrometres};
  if (shape.size() > 3) result.outer.assign(shape.begin() + 3, shape.end());
  const auto order = domain == Domain::volume ? std::array{0, 1, 2} : std::array{axes.column, axes.slice, axes.line};
  for (int axis = 0; axis < 3; ++axis) {
    result.spacing[axis] = spacing[order[axis]];
    for (int row = 0; row < 3; ++row) result.affine[row][axis] = affine[row][order[axis]];
  }
  return result;
}

std::string NiftiFile::fingerprint() const {
  return fingerprint_of(array.path) + (header_path == array.path ? "" : "; header of " + fingerprint_of(header_path));
}

void write_nifti(const fs::path& path, std::array<Index, 3> sizes,
                 const std::function<void(Index, std::span<float>)>& fill_plane) {
  silence_library();
  const std::array<std::int64_t, 8> dims{3, sizes[0], sizes[1], sizes[2], 1, 1, 1, 1};
  const Image image(nifti_make_new_nim(dims.data(), DT_FLOAT32, 0), nifti_image_free);
  if (!image) throw ResourceError("nifticlib could not make a header");
  image->xyz_units = NIFTI_UNITS_MM;
  image->sform_code = NIFTI_XFORM_SCANNER_ANAT;
  image->sto_xyz = {};
  for (int axis = 0; axis < 3; ++axis) {
    image->sto_xyz.m[axis][axis] = 1;
    image->sto_xyz.m[axis][3] = -0.5 * static_cast<double>(sizes[axis] - 1);
  }
  image->nifti_type = NIFTI_FTYPE_NIFTI1_1;
  constexpr std::array<char, 4> kNoExtensions{};
  image->iname_offset = sizeof(nifti_1_header) + kNoExtensions.size();
  nifti_1_header header{};
  if (nifti_convert_nim2n1hdr(image.get(), &header) != 0)
    refuse(path, "NIfTI-1 cannot hold an axis of more than 32767");

  const fs::path partial = fs::path(path) += ".partial";
  const auto discard = [&](znzptr* stream) {
    Xznzclose(&stream);
    std::error_code ignored;
    fs::remove(partial, ignored);
  };
  const bool gzip = extension_of(path).ends_with(".gz");
  std::unique_ptr<znzptr, decltype(discard)> stream(znzopen(partial.c_str(), gzip ? "wb1" : "wb", gzip ? 1 : 0),
                                                    discard);
  if (!stream) throw_file_error(path, "create it", errno);
  const auto write = [&](const void* data, std::size_t bytes) {
    if (znzwrite(data, 1, bytes, stream.get()) != bytes) throw_file_error(path, "write it", errno);
  };
  write(&header, sizeof(header));
  write(kNoExtensions.data(), kNoExtensions.size());
  std::vector<float> plane(sizes[0] * sizes[1]);
  for (Index k = 0; k < sizes[2]; ++k) {
    fill_plane(k, plane);
    write(plane.data(), plane.size() * sizeof(float));
  }
  if (znzFile finished = stream.release(); Xznzclose(&finished) != 0) throw_file_error(path, "write it", errno);
  publish_file(partial, path);
}

}  // namespace tomobatch
