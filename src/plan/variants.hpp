#pragma once

#include "plan/items.hpp"
#include "plan/recent.hpp"
#include "plan/side_files.hpp"

namespace tomobatch {

/// The job as it holds for some items, with the files that it names for them.
struct Variant {
  Job job;
  SideFiles side_files;
  std::string problem;  // with the items' own files; it fails them
  std::string recipe;   // but for the input
};

/// Makes each item's variant, and keeps the last few. A job without a table, a sweep or templates has one for all.
class Variants {
 public:
  /// Throws JobError.
  Variants(const Job& job, const SideFiles& common);

  /// Any thread may call it. Throws JobError, or ItemError if a template cannot be filled.
  std::shared_ptr<const Variant> of(const Item& item);

 private:
  std::shared_ptr<const Variant> make(Job job, const fs::path& item_folder = {}) const;

  const Job& job_;
  const SideFiles& common_;
  std::shared_ptr<const Variant> only_;
  Recent<Variant> recent_;
};

}  // namespace tomobatch
