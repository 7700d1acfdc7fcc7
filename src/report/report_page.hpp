#pragma once

#include <functional>

#include "report/result_rows.hpp"

namespace tomobatch {

/// A page that needs no other file: a table of all results, the plots of a sweep, and each result's panel. Those that
/// are not done come first, and then the outliers. `panel_of(row)` gives the panel of each finished one, and only one
/// is held at a time.
void write_report(const fs::path& path, const std::string& title, std::span<const ResultRow> rows,
                  const std::vector<std::string>& warnings,
                  const std::function<std::string(std::size_t row)>& panel_of);

/// Whether write_report wrote the file.
bool is_report(const fs::path& path);

}  // namespace tomobatch
