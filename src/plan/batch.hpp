#pragma once

#include "io/index_file.hpp"
#include "plan/items.hpp"
#include "plan/memory_plan.hpp"
#include "plan/planner.hpp"

namespace tomobatch {

struct PassShape {
  Index slices = 0;
  Index slab_slices = 0;  // the most in a task
  Index least_slices = 0;
  double work = 0;  // estimated seconds for a slice
  bool spans_batch = false;
  bool is_indivisible = false;  // a task has all slices
  /// The ways to split its overlapping stage, of which share_out may choose one.
  std::vector<Split> splits;
  bool fits_unsplit = true;
  std::optional<Split> split;
  std::function<Range(Range slices)> counts_for;  // if it gathers a long round
  /// From a group's tallies by pass: that of this pass, if it can be left out.
  std::function<std::optional<Tally>(std::span<const Tally> earlier)> foresee;
};

/// What items of one shape, type, geometry and settings have in common. Only such items share a task.
struct Shape {
  Index groups = 0;
  std::vector<PassShape> passes;
  Index whole_groups = 0;  // the most in a task that takes all passes at once; 0 if the passes are taken in slabs
  Index widest_slab = 0;   // of such a group
  Index least_slices = 0;
  std::uint64_t result_bytes = 0;
  std::uint64_t export_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::size_t one_slice_bytes = 0;  // of device memory
  std::size_t reader_bytes = 0;     // of host memory
  std::string job_recipe;

  bool fits_one_task() const { return groups <= whole_groups; }
  bool fits() const { return whole_groups > 0 || std::ranges::count(passes, 0, &PassShape::slab_slices) == 0; }
  Share whole(Range own) const { return {own, {0, passes.back().slices}}; }
  double work_of(const Share& share) const;
  double work() const { return work_of(whole({0, groups})); }
};

struct Entry {
  enum class State { pending, done, failed };

  Item item;
  State state = State::pending;
  std::size_t shape = 0;
  std::string fingerprint;
  std::uint64_t inflated_bytes = 0;  // 0 unless the input is compressed
  std::uint64_t replaced_bytes = 0;  // of a result and exports that will be replaced
  bool resumes = false;              // from a journal
  bool has_checkpoint = false;
  bool has_successor = false;  // it is done, and another job has begun to replace it
  bool has_wrong_map = false;  // in a result that looks current
  double work_done = 0;        // by an earlier run
  double seconds = 0;
  std::string error;
};

/// The items of one combination of the sweep. A stage that spans the batch pools these.
struct Pool {
  std::vector<std::size_t> entries;
  // Both are empty unless a stage does:
  std::string fingerprint;  // of all the items
  std::string recipe;       // of their statistics
  bool starts_over = false;
};

/// The ranks that a batch is planned for.
struct Machine {
  DeviceModel model;
  Budget budget;
  int ranks = 1;
  int ranks_per_device = 1;
};

/// A job's items, planned. It keeps a few numbers for each, and workers plan an item anew when they take it up.
struct Batch {
  std::vector<Entry> entries;
  std::vector<Shape> shapes;
  std::vector<std::string> warnings;
  std::vector<Pool> pools;           // by combination
  bool reads_results_table = false;  // which is then not replaced

  Index count(Entry::State state) const { return std::ranges::count(entries, state, &Entry::state); }
  const Shape& shape_of(const Entry& entry) const { return shapes[entry.shape]; }
  const Pool& pool_of(const Entry& entry) const { return pools[entry.item.combination]; }
  /// Of an item that could be planned.
  std::string recipe_of(const Entry& entry) const;
  /// True if the item takes several tasks, and so has a journal.
  bool has_journal(const Entry& entry) const { return entry.resumes || !shape_of(entry).fits_one_task(); }
  Index count_begun() const;
  double pending_work() const;
  std::vector<IndexRow> index_rows() const;
};

Index most_slab_slices(const Job& job);

/// Reads every header. An item that cannot be planned has failed, but if the job suits none of the readable ones,
/// this throws JobError instead.
Batch plan_batch(const Planner& planner, const Machine& machine);

/// Fails the pending items of which not one slice fits. Throws ResourceError instead if that leaves no item at all.
void fail_what_cannot_fit(Batch& batch, const Machine& machine);

/// Cuts slabs smaller where that gives every rank a share of what is pending, and weighs few large teams against many
/// small ones.
void share_out(Batch& batch, const Machine& machine);

}  // namespace tomobatch
