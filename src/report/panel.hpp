#pragma once

#include "core/extent.hpp"
#include "io/input_file.hpp"
#include "io/result_file.hpp"

namespace tomobatch {

/// How many pixels a side the planes of each panel get, so that a report of this many items stays quick.
Index panel_side_for(Index items);

/// What the report shows of a finished item, as HTML: its pictures, curves and figures. The pictures that the result
/// names are in `folder`. `data` is its own, or what was exported in its place.
std::string make_panel(const fs::path& result_path, const ResultInfo& result, InputFile data, const fs::path& folder,
                       Index side);

}  // namespace tomobatch
