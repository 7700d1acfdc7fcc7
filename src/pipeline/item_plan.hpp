#pragma once

#include "io/result_file.hpp"
#include "pipeline/items.hpp"

namespace tomobatch {

/// One sweep over a volume's slabs. Stages fuse into a pass until one needs statistics of the whole volume.
struct Pass {
  int first_stage;  // above 0, the pass reads what an earlier one stored
  int end_stage;    // short of the last, the pass gathers a round for this stage
  bool stores;      // its output, in the result or a scratch file
};

/// How one item goes through the job.
struct ItemPlan {
  NiftiFile input;
  std::string fingerprint;
  Layout start;
  std::vector<std::unique_ptr<Stage>> stages;
  std::vector<Pass> passes;  // for a volume that takes several slabs
  std::vector<std::string> warnings;

  int stage_count() const { return static_cast<int>(stages.size()); }
  const Layout& layout_before(int stage) const { return stage == 0 ? start : stages[stage - 1]->output(); }
  const Layout& result() const { return layout_before(stage_count()); }
  const Stage* solver() const;
  /// The passes of a volume that one slab holds, as one.
  Pass all_passes() const { return {0, stage_count(), true}; }
  /// The stages whose input an earlier pass stores.
  std::vector<int> scratch_stages() const;

  StoredArray scratch_array(const fs::path& path, int stage) const;
  StoredArray result_array(const fs::path& path, std::uint64_t offset) const;
  std::uint64_t residual_bytes() const;
  std::uint64_t result_bytes() const;
};

/// Plans items for a job. It opens the job's side files once, and is safe to share between threads.
class Planner {
 public:
  explicit Planner(const Job& job);

  const Job& job() const { return job_; }
  const OutputPaths& paths() const { return paths_; }
  std::string recipe(const std::string& input_fingerprint) const;

  /// Reads the item's header. Throws ItemError.
  ItemPlan plan(const Item& item) const;
  ResultHeader result_header(const Item& item, const ItemPlan& plan, const std::string& device) const;

  /// Plans read a compressed side file from a plain copy, which one rank must make before any work.
  void inflate_side_files() const;
  std::uint64_t missing_side_copy_bytes() const;
  /// Throws ResourceError if a side file that is read in place is no longer the one in the recipe.
  void require_same_side_files() const;

 private:
  const Job& job_;
  OutputPaths paths_;
  std::map<fs::path, NiftiFile> side_files_;
  std::map<fs::path, StoredArray> originals_;                // by the path of their plain copy
  std::vector<std::pair<NiftiFile, std::string>> in_place_;  // with their fingerprints
  std::string recipe_;
};

}  // namespace tomobatch
