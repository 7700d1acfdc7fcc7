#pragma once

#include <functional>
#include <span>
#include <vector>

#include "io/stored_array.hpp"

namespace tomobatch {

/// What a NIfTI-1 or NIfTI-2 header says, as nibabel reads it.
struct NiftiFile {
  fs::path header_path;
  int version = 1;           // 0 for Analyze
  std::vector<Index> shape;  // as many axes as the header has
  StoredArray array;
  Affine affine{};
  std::array<double, 3> spacing{};
  double micrometres = 1000;  // in the unit of length; millimetres where the header names none

  /// The data as a pipeline sees it at its start.
  Layout layout(Domain domain, AxisOrder axes) const;
  std::string fingerprint() const;
};

/// Reads and checks a header. Throws ItemError.
NiftiFile open_nifti(const fs::path& path);

/// The path without its NIfTI extensions (.nii, .nii.gz, .hdr, ...), in any case.
fs::path without_nifti_extension(const fs::path& path);

/// Writes float32 data, which `fill_plane(k, values)` gives one k at a time. The name decides on gzip.
void write_nifti(const fs::path& path, std::array<Index, 3> sizes,
                 const std::function<void(Index, std::span<float>)>& fill_plane);

}  // namespace tomobatch
