#pragma once

#include <set>

#include "plan/planner.hpp"
#include "run/export_slab.hpp"
#include "run/messages.hpp"

namespace tomobatch {

/// The slices of one group in one pass, from the disk through the stages and back.
class RunningGroup {
 public:
  /// Reads them, and what their stages need beside them. `source` is that of `input_of`.
  RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
               Index group, const Pass& pass, Range slices, ByteSource& source);
  /// For slices that a split stage has made elsewhere. It takes over what `made` has noted.
  RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
               Piece& made, Slab data, Range slices);
  /// For some lines of a split's input, which have been read already.
  RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment, Slab lines,
               Range slices);
  RunningGroup(const RunningGroup&) = delete;
  RunningGroup& operator=(const RunningGroup&) = delete;

  /// What the assignment's pass reads: the input, its plain copy, or a scratch file.
  static StoredArray input_of(const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment);

  /// Gives a piece what earlier passes have gathered for the stage, and the place of the stage's checkpoints.
  static void brief(const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment, int stage,
                    Piece& piece);

  std::span<Piece* const> pieces() const { return addresses_; }
  /// Converts what was read. Returns the first stage to run.
  int begin();
  /// Before and after the stage is run, for this and other groups at once.
  void enter(int stage);
  void leave(int stage);
  /// All of these, for a group alone.
  void run(RunContext& context);
  /// Has the stage look at all that the group holds. For one that the pass leads up to.
  void inspect_all(int stage);
  const Findings& evidence() const { return evidence_; }
  /// Adds what the pass has found, and makes the data ready to be written. Throws ItemError if a stage has failed it.
  void finish(SlabRecord& record);
  /// Returns the files that it has written to.
  std::set<fs::path> write(const fs::path& result, const ResultOffsets& offsets);

 private:
  /// An image on its way to the result, or to a work file.
  struct Output {
    std::string image;
    std::optional<ItemPlan::WorkFile> file;
    int stage;  // that it comes to
    std::vector<Slab> slabs;
    std::vector<Buffer<std::byte>> encoded;  // for each volume of the file
  };

  RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
               Index group, const Pass& pass, Range slices);

  /// The slices of the stage that a side is needed for.
  Range served_by(const Side& side, int stage) const;
  void load_sides(int stage);
  void give_sides(int stage);
  void brief(int stage);
  Tally gather(int stage);
  void inspect(int stage);
  Index count_finite(const Piece& piece) const;
  void report_overflow(int stage);
  StoredArray array_of(const Output& output, const fs::path& result, const ResultOffsets& offsets) const;
  void encode_output(Output& output, Findings& findings);
  fs::path path_of(const ItemPlan::WorkFile& file) const;

  Device& device_;
  const OutputPaths& paths_;
  const ItemPlan& plan_;
  const Assignment& assignment_;
  Pass pass_;
  std::vector<Range> ranges_;  // by stage
  std::vector<Range> own_ranges_;
  bool inspects_;  // or else another pass does so for the same stages
  Index first_volume_;

  std::vector<RawSlab> inputs_;
  std::map<std::pair<int, std::size_t>, std::vector<RawSlab>> sides_;  // by stage and place; one for each volume
  std::vector<Piece> pieces_;
  std::vector<Piece*> addresses_;
  std::vector<Index> finite_before_;  // for each piece, where the running stage may overflow
  std::map<int, Tally> yields_;
  Findings evidence_;
  std::vector<Output> outputs_;
  std::map<int, ExportSlab> exported_;  // by stage
};

}  // namespace tomobatch
