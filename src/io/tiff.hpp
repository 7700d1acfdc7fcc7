#pragma once

#include "io/input_file.hpp"

namespace tomobatch {

bool is_tiff(const fs::path& path);

/// Its pages are stacked along k, unless its description gives them further axes.
InputFile open_tiff(const fs::path& path);

/// All that comes before the array's values: a directory for each plane, with ImageJ's description. BigTIFF where the
/// size needs it.
std::string tiff_header(const Layout& layout, const StoredArray& array, const std::string& signature);
std::size_t tiff_header_bytes(const StoredArray& array);

}  // namespace tomobatch
