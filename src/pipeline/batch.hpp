#pragma once

#include "io/index_file.hpp"
#include "pipeline/memory_plan.hpp"
#include "pipeline/messages.hpp"

namespace tomobatch {

/// What items of one shape, type and pitch have in common. Only such items share a task.
struct Shape {
  Index volumes = 0;
  Index slices = 0;
  Index slab_slices = 0;   // the most in a task of one piece
  Index batch_slices = 0;  // the most in a task of several
  Index least_slices = 0;
  std::vector<double> pass_work;  // estimated seconds for a slice
  std::uint64_t result_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::size_t one_slice_bytes = 0;  // of device memory

  bool fits_one_task() const { return volumes == 1 ? slices <= slab_slices : volumes * slices <= batch_slices; }
  double work_of(const Share& share) const;
  double work() const { return work_of({{0, volumes}, {0, slices}}); }
};

struct Entry {
  enum class State { pending, done, failed };

  Item item;
  State state = State::pending;
  std::size_t shape = 0;
  std::string fingerprint;
  std::uint64_t inflated_bytes = 0;  // 0 unless the input is compressed
  std::uint64_t replaced_bytes = 0;  // of a result that --overwrite will replace
  bool resumes = false;              // from a journal
  double work_done = 0;              // by an earlier run
  double seconds = 0;
  std::string error;
};

/// The ranks that a batch is planned for.
struct Machine {
  DeviceModel model;
  Budget budget;
  int ranks = 1;
};

/// A job's items, planned. It keeps a few numbers for each, and workers plan an item anew when they take it up.
struct Batch {
  std::vector<Entry> entries;
  std::vector<Shape> shapes;
  std::vector<std::string> warnings;

  Index count(Entry::State state) const { return std::ranges::count(entries, state, &Entry::state); }
  const Shape& shape_of(const Entry& entry) const { return shapes[entry.shape]; }
  /// True if the item takes several tasks, and so has a journal.
  bool is_split(const Entry& entry) const { return entry.resumes || !shape_of(entry).fits_one_task(); }
  double pending_work() const;
  std::vector<IndexRow> index_rows() const;
};

/// Reads every header. An item that cannot be planned has failed, but if the job suits none of the readable ones,
/// this throws JobError instead.
Batch plan_batch(const Planner& planner, const Machine& machine);

/// Fails the pending items of which not one slice fits. Throws ResourceError instead if that leaves no item at all.
void fail_what_cannot_fit(Batch& batch, const Machine& machine);

/// Cuts slabs smaller where that gives every rank a share of what is pending.
void share_out(Batch& batch, int ranks);

}  // namespace tomobatch
