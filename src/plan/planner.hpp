#pragma once

#include "plan/item_plan.hpp"
#include "plan/items.hpp"
#include "plan/opened_inputs.hpp"
#include "plan/output_paths.hpp"
#include "plan/variants.hpp"

namespace tomobatch {

/// Plans items for a job. It opens the job's side files once, and is safe to share between threads.
class Planner {
 public:
  explicit Planner(const Job& job);

  const Job& job() const { return job_; }
  const OutputPaths& paths() const { return paths_; }
  const SideFiles& side_files() const { return side_files_; }

  std::shared_ptr<const Variant> variant(const Item& item) const { return variants_.of(item); }
  /// Each reads the item's header, unless it has lately. Each throws ItemError.
  std::shared_ptr<const OpenedInput> open(const Item& item) const { return inputs_.open(item); }
  ItemPlan plan(const Item& item) const;
  ResultHeader result_header(const Item& item, const ItemPlan& plan, const std::string& device) const;

  PictureFiles picture_files(const Item& item) const;
  /// The files that have the names of the item's previews or exports, and are none of them.
  std::vector<std::string> foreign_files(const Item& item) const;

  /// Plans read a compressed side file from a plain copy, which one rank must make before any work.
  void inflate_side_files() const { side_files_.make_copies(); }
  std::uint64_t missing_side_copy_bytes() const { return side_files_.missing_copy_bytes(); }
  /// Throws ResourceError if a side file that is read in place is no longer the one in the recipe.
  void require_same_side_files() const { side_files_.require_unchanged(); }

 private:
  const Job& job_;
  OutputPaths paths_;
  SideFiles side_files_;
  mutable Variants variants_;
  mutable OpenedInputs inputs_;
};

/// Those of all previews, without the item's prefix.
std::vector<std::string> picture_names(const ItemPlan& plan);

}  // namespace tomobatch
