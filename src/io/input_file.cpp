#include "io/input_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/fingerprint.hpp"
#include "io/hdf5_input.hpp"
#include "io/nifti.hpp"
#include "io/tiff.hpp"

namespace tomobatch {
namespace {

bool is_dicom(const fs::path& path) {
  std::string magic(4, '\0');
  File(path, File::Mode::read).read_some(128, std::as_writable_bytes(std::span(magic)));
  const std::string extension = to_lower(path.extension().string());
  return magic == "DICM" || extension == ".dcm" || extension == ".ima";
}

}  // namespace

void refuse_file(const fs::path& path, std::string_view reason) {
  throw ItemError(fmt::format("{}: {}", path.string(), reason));
}

fs::path without_data_extension(const fs::path& path) {
  static const std::set<std::string> known{".nii", ".hdr", ".img",  ".tif", ".tiff",
                                           ".h5",  ".hdf", ".hdf5", ".nx",  ".nxs"};
  fs::path stem = path;
  if (to_lower(stem.extension().string()) == ".gz") stem.replace_extension();
  return known.contains(to_lower(stem.extension().string())) ? stem.replace_extension() : stem;
}

bool are_pair(const fs::path& one, const fs::path& other) {
  const auto kind = [](const fs::path& path) {
    return to_lower(path.string().substr(without_data_extension(path).string().size(), 4));
  };
  return std::set{kind(one), kind(other)} == std::set<std::string>{".hdr", ".img"} &&
         without_data_extension(one) == without_data_extension(other);
}

InputFile open_input(const fs::path& name, Role role) {
  const auto [path, inner] = FileName::of(name);
  if (std::error_code error; fs::is_directory(path, error))
    refuse_file(path, "this folder cannot be searched. Check its permissions");
  if (role == Role::map)
    return {.path = path, .reading = std::vector(inner.empty() ? 0 : 1, inner), .map = read_stored_map(path, inner)};
  // An .img has no header, so its voxels could look like anything.
  if (inner.empty() && (to_lower(path.extension().string()) == ".img" || is_nifti(path))) return open_nifti(path);
  if (inner.empty() && is_tiff(path)) return open_tiff(path);
  if (is_hdf5(path)) return open_hdf5(path, inner, role);
  if (!inner.empty()) refuse_file(path, fmt::format("it is not an HDF5 file, so it has no {}. Leave :: out", inner));
  if (is_dicom(path))
    refuse_file(path, "it is DICOM, which is not read. Convert its series to NIfTI first: dcm2niix -z y -o OUT FOLDER");
  refuse_file(path, has_size(path, 1)
                        ? "it is not a NIfTI file, nor TIFF or HDF5. Convert it, or leave it out of the pattern"
                        : "the file is empty");
}

void InputFile::mirror(int axis) {
  array.reversed[axis] = true;
  reading.push_back(fmt::format("mirrored along {}", "ijk"[axis]));
}

std::string InputFile::fingerprint() const {
  if (members.empty()) return fingerprint_of(path);
  if (members.size() == 1) return fingerprint_of(members[0]) + "; header of " + fingerprint_of(path);
  // Of a long series, sizes and times have to do.
  std::string stamps;
  for (const fs::path& member : members) stamps += stamp_of(member);
  return fmt::format("{}; with {} files whose sizes and times have the hash {}", fingerprint_of(path), members.size(),
                     hash_of(stamps));
}

std::vector<fs::path> InputFile::further_files(const std::set<fs::path>& among) const {
  std::set<fs::path> further = among;
  further.erase(path);
  for (const fs::path& member : members) further.erase(member);
  // By their names, which stay when the folders are moved.
  std::vector<fs::path> sorted(further.begin(), further.end());
  std::ranges::stable_sort(sorted, {}, &fs::path::filename);
  return sorted;
}

std::vector<fs::path> InputFile::all_files() const {
  std::set<fs::path> others = linked;
  for (const auto& [name, companion] : companions) others.insert(companion.files.begin(), companion.files.end());
  std::vector<fs::path> all{path};
  std::ranges::copy(further_files(others), std::back_inserter(all));
  std::ranges::remove_copy(members, std::back_inserter(all), path);
  return all;
}

}  // namespace tomobatch
