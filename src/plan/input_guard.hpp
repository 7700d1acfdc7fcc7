#pragma once

#include <map>
#include <set>

#include "plan/export_guard.hpp"
#include "plan/planner.hpp"

namespace tomobatch {

/// Keeps a job from replacing a file that it reads, and its outputs from replacing each other. Each of these throws
/// JobError, whichever of the two it learns of first.
class InputGuard {
 public:
  /// Knows the results, and the files that the job itself names.
  InputGuard(const Planner& planner, const std::vector<Item>& items);

  bool reads_results_table() const { return reads_results_table_; }

  /// Adds all that the item reads. Throws ItemError if its header cannot be read.
  void add_input(const Item& item);
  /// Its pictures and exports.
  void add_outputs(const Item& item, const ItemPlan& plan);
  /// Once all items have been added.
  void check_exports();

 private:
  fs::path entry_of(const fs::path& path);
  void add_output(const fs::path& path, const std::string& owner, std::map<std::string, std::string>& names);
  void protect(const fs::path& input);
  [[noreturn]] void refuse_replacing(const fs::path& input) const;

  const Planner& planner_;
  bool reads_results_table_ = false;
  std::map<fs::path, fs::path> real_folders_;
  std::map<std::string, std::string> outputs_;  // with what each is; of pictures, those that exist or may collide
  std::set<std::string> output_folders_;
  std::set<std::string> entangled_;           // items whose name is another's with an underscore and more, and those
  std::map<std::string, fs::path> pictured_;  // inputs, and links to them, that are named like pictures
  std::optional<ExportGuard> exports_;        // if the job has any
};

}  // namespace tomobatch
