#pragma once

#include "io/input_file.hpp"

namespace tomobatch {

/// By its first bytes, inflated if need be.
bool is_nifti(const fs::path& path);

/// NIfTI-1, NIfTI-2 or Analyze, as nibabel reads it.
InputFile open_nifti(const fs::path& path);

/// All that comes before the array's values, as NIfTI-2 where an axis needs it.
std::string nifti_header(const Layout& layout, const StoredArray& array, const std::string& signature);
std::size_t nifti_header_bytes(const Layout& layout, const std::string& signature);

}  // namespace tomobatch
