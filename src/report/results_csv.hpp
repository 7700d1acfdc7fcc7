#pragma once

#include "report/result_rows.hpp"

// CSV has no place for a signature. So a hidden file beside results.csv holds the size and the hash of what was
// written, and a table that someone has edited since counts as theirs.

namespace tomobatch {

/// The content of results.csv, as docs/results.md describes it.
std::string results_csv(std::span<const ResultRow> rows);

fs::path signature_path_of(const fs::path& table);
/// Whether publish_results_csv wrote the file as it is now.
bool is_results_csv(const fs::path& table);

/// Writes through `partial`. Returns false, and changes nothing, if someone else's file has the name.
bool publish_results_csv(const fs::path& table, const fs::path& partial, const std::string& content);

}  // namespace tomobatch
