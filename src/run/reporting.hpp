#pragma once

#include "plan/batch.hpp"

// An item's card, with its figures and its panel for the report, is made by the rank that finishes the item, and kept,
// so that the table and the report of a large batch are quick to put together again.

namespace tomobatch {

/// `sealed` is the item's finished result, under any name. Returns the panel.
std::string store_panel(const OutputPaths& paths, const Item& item, const fs::path& sealed, const InputFile& data,
                        const std::string& recipe, Index side);

/// Writes results.csv and report.html, but for one that is someone else's. After a request to stop it draws no missing
/// panel, and throws Stopped at the end if there was one.
void publish_report(const Batch& batch, const Planner& planner, std::span<const IndexRow> index);

}  // namespace tomobatch
