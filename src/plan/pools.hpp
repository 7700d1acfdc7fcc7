#pragma once

#include "plan/batch.hpp"

namespace tomobatch {

/// Learns, item by item, which of them share statistics.
class PoolFinder {
 public:
  /// Throws JobError if the item cannot be pooled with the others of its combination.
  void add(const Item& item, const ItemPlan& plan);
  /// Fills in the batch's pools, once all items are planned.
  void finish(Batch& batch) const;

 private:
  struct Terms {
    std::string first_item;
    std::pair<bool, Index> kind;
    std::string settings;  // of the stages that span the batch; empty if none does
  };

  std::vector<std::optional<Terms>> terms_;  // by combination
};

}  // namespace tomobatch
