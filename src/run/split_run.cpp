#include "run/split_run.hpp"

#include <fmt/format.h>

#include <set>

#include "io/serialization.hpp"
#include "run/running_group.hpp"

namespace tomobatch {

void run_split_pass(RunContext& context, Team& team, const Planner& planner, const Machine& machine,
                    const ItemPlan& plan, const Assignment& assignment, SlabRecord& record) {
  const OutputPaths& paths = planner.paths();
  const Share& share = assignment.share;
  const Pass pass = share.pass_in(plan);
  Piece piece{.item = assignment.item.input_name, .volume = share.groups.first, .wanted = share.slices};
  RunningGroup::brief(paths, plan, assignment, pass.overlapping.value(), piece);
  const StageTraits& traits = plan.overlapping_traits(pass);
  const StoredArray input = RunningGroup::input_of(paths, plan, assignment);

  const auto read_rows = [&](Range rows, bool is_counted) {
    RunningGroup group(context.device, paths, plan, assignment, piece.volume, pass.head(), rows, *input.open());
    group.run(context);
    Piece& own = *group.pieces()[0];
    if (!own.error.empty()) throw ItemError(own.error);
    if (!is_counted) return std::move(own.data);
    if (traits.rounds == 0) group.inspect_all(pass.overlapping.value());
    record.findings.merge({.notes = own.notes});
    record.findings.merge(group.evidence());
    return std::move(own.data);
  };
  // With nothing before it, the stage reads its input past `read_rows`.
  if (traits.inspects && traits.rounds == 0 && pass.first_stage == pass.overlapping && piece.volume == 0) {
    for (const Range row : cut(even_share(input.extent().slices, team.rank(), team.size()), 1)) {
      context.device.stop().check();
      read_rows(row, true);
    }
  }

  const SplitLimits limits = split_limits(plan, pass, machine.model, machine.budget, most_slab_slices(planner.job()));
  const auto run_head = [&](const SlabView& lines, Range rows) {
    if (pass.first_stage == pass.overlapping) return;
    for (const Range part : cut(rows, limits.input.slices)) {
      const SlabView own = lines.slices(part.within(rows));
      RunningGroup group(context.device, paths, plan, assignment, copy_of(context.device, own), part);
      group.run(context);
      context.device.apply(own, ops::Assign{group.pieces()[0]->data.field()});
    }
  };

  std::set<fs::path> written;
  const auto emit = [&](Slab output, Range slices) {
    // What is finished is written, also after a request to stop.
    context.device.stop().defer(true);
    if (!piece.error.empty()) throw ItemError(piece.error);
    // Every rank knows what the stage has to report, and the one with the first slice does so.
    if (slices.first > share.slices.first) piece.notes = {}, piece.tables = {}, piece.yield = {};
    RunningGroup group(context.device, paths, plan, assignment, piece, std::move(output), slices);
    group.run(context);
    group.finish(record);
    written.merge(group.write(paths.partial(assignment.item), assignment.offsets));
  };
  const std::string spill_name = fmt::format("{}//spill {} {}", assignment.item.name, piece.volume, team.rank());
  traits.splittable->run_split(context, piece,
                               {input, team, limits, paths.temporary(spill_name), read_rows, run_head, emit});
  for (const fs::path& path : written) File(path, File::Mode::write).sync();

  context.device.stop().defer(true);
  const std::vector<std::string> records = team.gather(pack(record));
  for (std::size_t rank = 1; rank < records.size(); ++rank) {
    const auto other = unpack<SlabRecord>(records[rank]);
    record.tally.merge(other.tally);
    record.findings.merge(other.findings);
  }
}

}  // namespace tomobatch
