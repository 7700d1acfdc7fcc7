#pragma once

#include "plan/batch.hpp"

// An item's panel for the report is drawn by the rank that finishes the item, and kept, so that the report of a large
// batch is quick to put together again.

namespace tomobatch {

/// `sealed` is the item's finished result, under any name.
std::string store_panel(const OutputPaths& paths, const Item& item, const fs::path& sealed, const InputFile& data,
                        const std::string& recipe, Index side);

/// Draws the panels that are missing. Leaves a report.html alone that is someone else's.
void publish_report(const Batch& batch, const Planner& planner, std::span<const IndexRow> rows);

}  // namespace tomobatch
