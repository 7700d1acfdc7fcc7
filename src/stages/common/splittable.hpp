#pragma once

#include "files/stored_array.hpp"
#include "stages/common/run_context.hpp"

namespace tomobatch {

/// The slabs in which data goes through the stages before or after a split one, and the device memory for each.
struct Portion {
  Index slices = 0;
  std::size_t bytes = 0;
};

/// What a split stage may take on each rank.
struct SplitLimits {
  Memory memory;
  Index most_slices = 0;
  Portion input;  // none if no stage comes before it in the pass
  Portion output;
  DeviceModel model;
};

/// A way to run a stage on a volume that no slab holds.
struct Split {
  /// The slowest place that its data is in.
  enum class Home { device, host, files, input };

  Home home = Home::input;
  int ranks = 1;
  Index slab_slices = 0;
  Memory memory;                 // that a rank takes
  std::uint64_t file_bytes = 0;  // of all ranks
  std::size_t shared_bytes = 0;  // that a rank sends and receives in an iteration
  double extra_seconds = 0;      // estimated, beside each rank's share of the work
};

/// One rank's part in a split.
struct SplitTask {
  StoredArray input;
  Team& team;
  SplitLimits limits;
  fs::path spill_file;
  /// In place of `input` where stages come first. Each row must be read once with `is_counted`, for their warnings.
  std::function<Slab(Range rows, bool is_counted)> read_rows;
  /// Takes some lines of `input` through the stages that come first, for a stage that `reads_lines`.
  std::function<void(const SlabView& lines, Range rows)> run_head;
  /// Takes the output, once the piece has its notes and tables.
  std::function<void(Slab output, Range slices)> emit;
};

/// What a stage whose slices are coupled offers in place of `run`. It reads its input and its sides itself.
class Splittable {
 public:
  virtual ~Splittable() = default;

  /// Nothing if the memory is too little, or the stage has no use for a team of this size.
  virtual std::optional<Split> plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const = 0;
  /// On the device.
  virtual std::size_t least_split_bytes(const SplitLimits& limits) const = 0;
  /// Makes the slices that the piece wants. All ranks of the team call it.
  virtual void run_split(RunContext& context, Piece& piece, const SplitTask& task) const = 0;
  /// Whether it may be split although it fits one device.
  virtual bool splits_freely() const { return true; }
};

/// Emits a slab that holds these slices of the output.
inline void emit_slab(Device& device, const SplitTask& task, const SlabView& slab, Range slices) {
  for (const Range part : cut(slices, task.limits.output.slices))
    task.emit(copy_of(device, slab.slices(part.within(slices))), part);
}

}  // namespace tomobatch
