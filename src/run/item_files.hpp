#pragma once

#include "plan/planner.hpp"
#include "run/messages.hpp"

// The life of an item's files. Every step can be killed and done again.
namespace tomobatch {

/// Makes a large item's work folder from nothing: the empty result, scratch files, and the input inflated.
ResultOffsets prepare_item(const Planner& planner, const Item& item, const ItemPlan& plan, Device& device);

/// Completes a result whose data is all in `partial`, and draws its pictures. It is then at `sealed_path`.
void seal_result(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, const fs::path& partial,
                 const Findings& findings, Device& device, std::size_t spare_bytes);
fs::path sealed_path(const Planner& planner, const Item& item, const fs::path& partial);
/// Gives the exports their names, then the sealed and flushed result, and removes the item's other files.
void name_result(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, const fs::path& sealed);

/// Seals, flushes and names a large item's result.
void publish_item(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, Device& device,
                  std::size_t spare_bytes);

}  // namespace tomobatch
