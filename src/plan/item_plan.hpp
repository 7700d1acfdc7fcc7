#pragma once

#include "io/file_watch.hpp"
#include "plan/exports.hpp"
#include "plan/passes.hpp"

namespace tomobatch {

struct Variant;

/// How one item goes through the job. Its volumes go in *groups*, which are single volumes unless a stage needs more.
struct ItemPlan {
  std::shared_ptr<const Variant> variant;
  InputFile input;  // cut down by a leading crop
  std::string fingerprint;
  std::string recipe;  // once a rank has taken the item up
  ScanSpec geometry;   // with the input's own angles
  Layout start;
  std::vector<std::unique_ptr<Stage>> stages;
  std::vector<Pass> passes;  // for a volume that takes several slabs
  Index group_volumes = 1;
  std::map<int, Export> exports;  // by stage
  bool keeps_data = true;         // in the result
  std::vector<std::string> warnings;

  int stage_count() const { return static_cast<int>(stages.size()); }
  const Layout& layout_before(int stage) const { return stage == 0 ? start : stages[stage - 1]->output(); }
  const Layout& result() const { return layout_before(stage_count()); }
  Index groups() const { return start.volumes() / group_volumes; }
  Index group_pieces() const { return group_volumes * start.channels(); }

  /// The passes of a volume that one slab holds, as one.
  Pass all_passes() const { return {0, stage_count(), true}; }
  bool is_all_passes(const Pass& pass) const { return pass.first_stage == 0 && pass.end_stage == stage_count(); }
  /// The slices that the pass's slabs are counted in.
  Index slices_of(const Pass& pass) const {
    return pass.is_sampled ? std::ssize(stages[pass.end_stage]->traits().sample)
                           : layout_before(pass.end_stage).extent.slices;
  }
  /// By stage, the slices that come to it when the pass makes `made`.
  std::vector<Range> ranges_for(const Pass& pass, Range made) const;
  /// Of those, the ones that it counts and inspects: not what it only takes or makes as margins.
  std::vector<Range> own_ranges_for(const Pass& pass, Range made) const;
  /// Those of all its stages together.
  Index margin_of(const Pass& pass) const;
  /// The defaults if no stage of the pass overlaps.
  const StageTraits& overlapping_traits(const Pass& pass) const;
  bool spans_batch(const Pass& pass) const;
  /// Whether the pass reads the scratch file from before the stage in front of it, and turns that as the stage would.
  bool reads_turned(const Pass& pass) const {
    return pass.first_stage > 0 && stages[pass.first_stage - 1]->traits().turns_slices();
  }

  /// Whether the data that a stage passes on is kept: for the result, an export, or a preview that neither of those
  /// serves.
  bool is_copied(int stage) const;
  /// "data" if it is kept, and what is saved.
  std::map<std::string, Layout> images() const;
  /// With the axes of the volumes in front.
  std::vector<Table> tables() const;
  std::uint64_t result_bytes() const;
  std::uint64_t export_bytes() const;

  /// Beside the result, an item in slabs has files between its passes, and for its previews.
  struct WorkFile {
    enum class Kind { scratch, preview };
    Kind kind;
    int stage;
    std::uint64_t bytes = 0;
  };
  std::vector<WorkFile> work_files() const;
  /// Whether the stage makes slices of columns, which its scratch file then has as its slowest axis.
  bool has_rotated_scratch(int stage) const;
  /// Each channel is a volume of its own here.
  StoredArray scratch_array(const fs::path& path, int stage) const;

  /// Whether the stages after this one leave the data as it is.
  std::vector<bool> is_final;

  FileWatch input_files;
  std::string reading;  // the recipe's line for how its files are read
  /// Throws ItemError if one of them, or a side file of its own, has changed since it was planned. Unless `all`, it
  /// looks at the first few only.
  void require_same_input(bool all) const;
};

/// Some slices of some groups in one pass.
struct Share {
  static constexpr int kAllPasses = -1;  // for whole groups

  Range groups;
  Range slices;
  int pass = kAllPasses;
  int split_ranks = 0;  // 0 unless a stage of the pass is split

  Pass pass_in(const ItemPlan& plan) const { return pass == kAllPasses ? plan.all_passes() : plan.passes.at(pass); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(groups, slices, pass, split_ranks);
  }
};

}  // namespace tomobatch
