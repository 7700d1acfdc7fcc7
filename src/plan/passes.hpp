#pragma once

#include "stages/common/stage.hpp"

namespace tomobatch {

/// One sweep over a volume's slabs, through the stages from `first_stage` up to `end_stage`.
struct Pass {
  int first_stage;  // above 0, the pass reads what an earlier one stored
  int end_stage;
  bool stores;           // its output, in the result or a scratch file
  bool gathers = false;  // a round for `end_stage`

  /// The one stage, if any, whose slabs overlap. Only that one can be split.
  std::optional<int> overlapping;
  int round = 0;  // that it gathers
  /// Slabs that overlap would count some voxels twice. So the warnings of the stages before the overlapping one may
  /// come from the pass that gathers for it, and not from its own.
  enum class Warnings { own, in_advance, given } warnings = Warnings::own;
  /// It reads only the sample of `end_stage`, and counts the runs of that in place of slices.
  bool is_sampled = false;

  // The parts of such a pass.
  Pass head() const { return {first_stage, overlapping.value(), false}; }
  Pass tail() const { return {overlapping.value() + 1, end_stage, stores, gathers, {}, round}; }
};

/// Stages fuse into a pass until one needs statistics of the whole volume, or other slices than its own. Those that
/// cost less than a trip to the disk then run again in the next pass; the output of the others is stored.
/// A stage with margins has them made by the stages before it, if those allow that.
/// A stage that turns the slices' axis lies between two passes: the second reads what the first stored, turned.
std::vector<Pass> derive_passes(const std::vector<std::unique_ptr<Stage>>& stages);

}  // namespace tomobatch
