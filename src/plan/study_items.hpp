#pragma once

#include "plan/items.hpp"

namespace tomobatch {

/// Gives each input its row of the table, and makes an item of it for each combination of the sweep. Throws JobError
/// for a row that names no input, and for too many results.
std::vector<Item> items_of_study(const Study& study, std::vector<Item> inputs);

}  // namespace tomobatch
