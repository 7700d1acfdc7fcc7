#include "run/running_group.hpp"

#include <algorithm>

#include "algorithms/regridding.hpp"
#include "backend/slabs.hpp"
#include "core/error.hpp"
#include "io/checkpoints.hpp"
#include "plan/plain_copy.hpp"

namespace tomobatch {

using WorkFile = ItemPlan::WorkFile;

StoredArray RunningGroup::input_of(const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment) {
  if (const Pass pass = assignment.share.pass_in(plan); pass.first_stage > 0) {
    const int stage = pass.first_stage - (plan.reads_turned(pass) ? 1 : 0);
    const StoredArray scratch =
        plan.scratch_array(paths.work_file(assignment.item, {WorkFile::Kind::scratch, stage}), stage);
    return plan.reads_turned(pass) ? turned(scratch, *plan.stages[stage]->traits().turn) : scratch;
  }
  const StoredArray& input = plan.input.array;
  return assignment.kind == Assignment::Kind::slab ? for_slabs(plan, input, paths.inflated(assignment.item)) : input;
}

RunningGroup::RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
                           Index group, const Pass& pass, Range slices)
    : device_(device),
      paths_(paths),
      plan_(plan),
      assignment_(assignment),
      pass_(pass),
      ranges_(plan.ranges_for(pass_, slices)),
      own_ranges_(plan.own_ranges_for(pass_, slices)),
      inspects_(pass.gathers && !pass.stores ? pass.warnings == Pass::Warnings::in_advance : true),
      first_volume_(group * plan.group_volumes),
      pieces_(plan.group_pieces()) {
  for (Piece& piece : pieces_) addresses_.push_back(&piece);
  for (Index place = 0; place < std::ssize(pieces_); ++place) {
    pieces_[place] = {.item = assignment.item.input_name,
                      .volume = first_volume_ + place / plan.start.channels(),
                      .channel = place % plan.start.channels(),
                      .group = addresses_,
                      .slices = ranges_[pass_.first_stage]};
  }
  for (int stage = pass_.first_stage; stage < pass_.end_stage + (pass_.gathers ? 1 : 0); ++stage) load_sides(stage);
}

RunningGroup::RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
                           Index group, const Pass& pass, Range slices, ByteSource& source)
    : RunningGroup(device, paths, plan, assignment, group, pass, slices) {
  const StoredArray array = input_of(paths, plan, assignment);
  const Index stored = std::ssize(pieces_) / channels_of(array.pixel);
  for (Index i = 0; i < stored; ++i)
    inputs_.emplace_back(device, array, source, group * stored + i, ranges_[pass_.first_stage]);
}

RunningGroup::RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
                           Piece& made, Slab data, Range slices)
    : RunningGroup(device, paths, plan, assignment, assignment.share.groups.first,
                   assignment.share.pass_in(plan).tail(), slices) {
  Piece& piece = pieces_[0];
  piece.data = std::move(data);
  piece.notes = std::exchange(made.notes, {});
  piece.tables = std::exchange(made.tables, {});
  yields_[pass_.first_stage - 1] = std::exchange(made.yield, {});
  report_overflow(pass_.first_stage - 1);
}

RunningGroup::RunningGroup(Device& device, const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment,
                           Slab lines, Range slices)
    : RunningGroup(device, paths, plan, assignment, assignment.share.groups.first,
                   assignment.share.pass_in(plan).head(), slices) {
  pieces_[0].data = std::move(lines);
  inspects_ = false;
}

Range RunningGroup::served_by(const Side& side, int stage) const {
  if (stage == pass_.end_stage) return ranges_[stage];
  return side.follows_output ? ranges_[stage + 1] : plan_.stages[stage]->needs(ranges_[stage + 1]);
}

void RunningGroup::load_sides(int index) {
  const Stage& stage = *plan_.stages[index];
  const bool runs = index < pass_.end_stage;
  for (std::size_t place = 0; place < stage.traits().sides.size(); ++place) {
    const SideFile& side = stage.traits().sides[place];
    // An image that this very pass saves is still in memory.
    if (!side || (side->follows_output && !runs) || (!side->saved.empty() && plan_.is_all_passes(pass_))) continue;
    if (side->serves_rounds && runs && assignment_.share.pass != Share::kAllPasses) continue;
    StoredArray array = assignment_.kind == Assignment::Kind::slab
                            ? for_slabs(plan_, side->array, paths_.inflated(assignment_.item))
                            : side->array;
    if (!side->saved.empty()) {
      array.path = paths_.partial(assignment_.item);
      array.offset = assignment_.offsets.at(side->saved);
    }
    const Range slices = side->slices_for(served_by(*side, index));
    for (Index volume = first_volume_; volume < first_volume_ + plan_.group_volumes; ++volume) {
      const std::unique_ptr<ByteSource> source = array.open();
      sides_[{index, place}].emplace_back(device_, array, *source, array.volumes == 1 ? 0 : volume, slices);
      source->verify();
    }
  }
}

int RunningGroup::begin() {
  auto piece = pieces_.begin();
  Index overflowed = 0;
  for (RawSlab& input : inputs_) {
    for (Slab& channel : std::move(input).decode(device_, &overflowed)) piece++->data = std::move(channel);
  }
  if (overflowed > 0)
    pieces_[0].note("the input has finite values that overflow float32, and count as infinite", Piece::kUncounted);
  return pass_.first_stage;
}

void RunningGroup::brief(const OutputPaths& paths, const ItemPlan& plan, const Assignment& assignment, int stage,
                         Piece& piece) {
  piece.tallies.clear();
  for (std::size_t pass = 0; pass < assignment.tallies.size(); ++pass) {
    if (plan.passes[pass].end_stage == stage && plan.passes[pass].gathers)
      piece.tallies.push_back(assignment.tallies[pass]);
  }
  if (plan.stages[stage]->traits().flow != Stage::Flow::whole) return;
  const CheckpointPlace place{paths.checkpoints(assignment.item, piece.volume, stage), plan.recipe};
  piece.open_checkpoints = [place](Device& device, Team& team) {
    return std::make_unique<Checkpoints>(device, team, place);
  };
}

void RunningGroup::brief(int stage) {
  for (Piece& piece : pieces_) brief(paths_, plan_, assignment_, stage, piece);
}

void RunningGroup::give_sides(int stage) {
  const std::vector<SideFile>& files = plan_.stages[stage]->traits().sides;
  const Index channels = plan_.start.channels();
  for (Piece& piece : pieces_) piece.sides.resize(files.size());
  for (std::size_t place = 0; place < files.size(); ++place) {
    auto piece = pieces_.begin();
    for (RawSlab& raw : sides_[{stage, place}]) {
      std::vector<Slab> slabs = std::move(raw).decode(device_);
      for (Slab& slab : slabs) slab = files[place]->follow(device_, std::move(slab), served_by(*files[place], stage));
      while (std::ssize(slabs) < channels) slabs.push_back(copy_of(device_, slabs[0]));
      for (Slab& slab : slabs) piece++->sides[place] = std::move(slab);
    }
    if (!files[place] || files[place]->saved.empty() || piece != pieces_.begin()) continue;
    const Output& saved = *std::ranges::find(outputs_, files[place]->saved, &Output::image);
    for (const Slab& slab : saved.slabs) {
      const Side& side = *files[place];
      // In memory, projections have the axes of a slab already.
      const Turn turn =
          plan_.layout_before(stage).domain == Domain::volume ? Turn{side.array.axes, side.array.reversed} : Turn{};
      const Range own = piece->slices;
      Slab stored = turn_slab(device_, slab, turn, side.slices_for(own).within(ranges_[saved.stage]));
      if (is_colour(plan_.start.pixel)) device_.apply(stored, ops::RoundToByte{});  // as a slab would read it back
      piece++->sides[place] = side.follow(device_, std::move(stored), own);
    }
  }
}

Tally RunningGroup::gather(int stage) {
  Tally tally;
  for (const Piece& piece : pieces_) tally.merge(plan_.stages[stage]->gather(device_, piece));
  return tally;
}

void RunningGroup::inspect(int stage) {
  if (plan_.stages[stage]->traits().inspects && first_volume_ == 0 && pieces_[0].own.count > 0)
    evidence_.add_evidence(stage, plan_.stages[stage]->inspect(device_, pieces_[0]));
}

void RunningGroup::inspect_all(int stage) {
  pieces_[0].own = pieces_[0].slices;
  inspect(stage);
}

void RunningGroup::enter(int index) {
  const Stage& stage = *plan_.stages[index];
  give_sides(index);
  brief(index);
  // Only a group of whole volumes still lacks rounds here.
  if (std::ssize(pieces_[0].tallies) < stage.traits().rounds) inspect_all(index);
  while (std::ssize(pieces_[0].tallies) < stage.traits().rounds) {
    const Tally tally = gather(index);
    for (Piece& piece : pieces_) piece.tallies.push_back(tally);
  }
  const Range needed = stage.needs(ranges_[index + 1]);
  for (Piece& piece : pieces_) {
    piece.wanted = ranges_[index + 1];
    if (pass_.warnings == Pass::Warnings::given && index == pass_.overlapping) piece.notes.clear();
    if (piece.slices != needed)
      piece.data = copy_of(device_, piece.data.slices({needed.first - piece.slices.first, needed.count}));
    piece.slices = needed;
    piece.own = own_ranges_[index];
  }
  // A stage that has rounds is inspected in the first.
  const bool is_given = pass_.warnings == Pass::Warnings::given && index < pass_.overlapping;
  if (inspects_ && !is_given && stage.traits().rounds == 0) inspect(index);
  finite_before_.clear();
  if (stage.traits().may_overflow.empty() || stage.traits().scan != nullptr) return;
  for (const Piece& piece : pieces_) finite_before_.push_back(count_finite(piece));
}

Index RunningGroup::count_finite(const Piece& piece) const { return summarize_all(device_, piece.data).count; }

void RunningGroup::report_overflow(int stage) {
  const StageTraits& traits = plan_.stages[stage]->traits();
  if (traits.may_overflow.empty()) return;
  for (std::size_t place = 0; place < pieces_.size(); ++place) {
    Piece& piece = pieces_[place];
    if (traits.scan != nullptr) {
      if (piece.error.empty() && count_finite(piece) < piece.data.extent.voxels())
        piece.error = overflow_message(traits.may_overflow);
    } else if (count_finite(piece) < finite_before_[place]) {
      piece.note(traits.may_overflow + ": finite values overflowed float32, or met one that is not finite",
                 Piece::kUncounted);
    }
  }
}

void RunningGroup::leave(int stage) {
  report_overflow(stage);
  for (Piece& piece : pieces_) {
    piece.slices = piece.wanted;
    piece.sides.clear();
    yields_[stage].merge(std::exchange(piece.yield, {}));
  }
  if (!plan_.is_copied(stage) || !pass_.stores) return;
  if (const auto files = plan_.exports.find(stage); files != plan_.exports.end()) {
    exported_.try_emplace(stage, device_, files->second.staged(yields_[stage]), pieces());
    return;
  }
  const std::optional<std::string> name = plan_.stages[stage]->traits().saves_as;
  Output& copy = outputs_.emplace_back(Output{name.value_or(""), {}, stage + 1});
  if (!name) copy.file = {WorkFile::Kind::preview, stage};
  for (const Piece& piece : pieces_) copy.slabs.push_back(copy_of(device_, piece.data));
}

void RunningGroup::run(RunContext& context) {
  for (int stage = begin(); stage < pass_.end_stage; ++stage) {
    enter(stage);
    plan_.stages[stage]->run(context, pieces());
    leave(stage);
  }
}

void RunningGroup::finish(SlabRecord& record) {
  for (const Piece& piece : pieces_) {
    if (!piece.error.empty()) throw ItemError(piece.error);
  }
  const int end = pass_.end_stage;
  if (pass_.gathers) {
    brief(end);
    give_sides(end);
    record.tally.merge(gather(end));
    if (pass_.round == 0) inspect_all(end);
  }
  record.findings.merge(evidence_);
  if (pass_.warnings == Pass::Warnings::in_advance) {
    for (const Piece& piece : pieces_) record.findings.merge({.notes = piece.notes});
  }
  // A pass that stores nothing is followed by one that runs the same stages, and reports on them then.
  if (!pass_.stores) return pieces_.clear();

  Findings own{.yields = std::move(yields_)};
  Output& data = outputs_.emplace_back(Output{end == plan_.stage_count() ? "data" : "", {}, end});
  if (data.image.empty()) data.file = {WorkFile::Kind::scratch, end};
  for (Piece& piece : pieces_) {
    piece.sides.clear();
    data.slabs.push_back(std::move(piece.data));
    own.merge({.notes = piece.notes});
  }
  for (Output& output : outputs_) encode_output(output, own);
  record.findings.merge(own);
}

fs::path RunningGroup::path_of(const WorkFile& file) const {
  return assignment_.kind == Assignment::Kind::whole ? paths_.temporary(assignment_.item, file)
                                                     : paths_.work_file(assignment_.item, file);
}

StoredArray RunningGroup::array_of(const Output& output, const fs::path& result, const ResultOffsets& offsets) const {
  if (output.file && output.file->kind == WorkFile::Kind::scratch)
    return plan_.scratch_array(path_of(*output.file), output.stage);
  const auto offset = offsets.find(output.image);
  return StoredArray::for_result(plan_.layout_before(output.stage), output.file ? path_of(*output.file) : result,
                                 offset != offsets.end() ? offset->second : 0);
}

void RunningGroup::encode_output(Output& output, Findings& findings) {
  const StoredArray array = array_of(output, {}, {});
  const Index channels = channels_of(array.pixel);
  const Index first_component = first_volume_ * plan_.start.channels();
  for (Index first = 0; first < std::ssize(output.slabs); first += channels) {
    std::vector<Slab*> parts;
    for (Index place = first; place < first + channels; ++place) {
      Slab& slab = output.slabs[place];
      parts.push_back(&slab);
      if (output.image.empty()) continue;
      if (array.type == ElementType::uint8) device_.apply(slab, ops::RoundToByte{});
      Index key = (first_component + place) * array.extent().slices + ranges_[output.stage].first;
      for (const Summary& slice : device_.summarize(slab, Field::uniform(1)))
        findings.summaries[output.image][key++] = slice;
    }
    if (output.image != "data" || plan_.keeps_data) output.encoded.push_back(encode(device_, parts, array));
  }
  output.slabs.clear();
}

std::set<fs::path> RunningGroup::write(const fs::path& result, const ResultOffsets& offsets) {
  std::set<fs::path> written;
  const bool in_slabs = assignment_.kind == Assignment::Kind::slab;
  for (const auto& [stage, slab] : exported_)
    written.merge(slab.write(device_, paths_.staged_export(assignment_.item, stage, in_slabs), in_slabs));
  for (const Output& output : outputs_) {
    if (output.encoded.empty()) continue;
    const StoredArray array = array_of(output, result, offsets);
    const bool is_new = output.file && assignment_.kind == Assignment::Kind::whole;
    const File file(array.path, is_new ? File::Mode::create : File::Mode::write);
    Index volume = first_volume_ * array.volumes / plan_.start.volumes();
    for (const Buffer<std::byte>& bytes : output.encoded)
      write_slab(device_, bytes.get(), array, file, volume++, ranges_[output.stage]);
    written.insert(array.path);
  }
  const std::vector<Table> tables = plan_.tables();
  std::optional<File> file;
  for (const Piece& piece : pieces_) {
    for (const auto& [name, first, values] : piece.tables) {
      const Table& table = *std::ranges::find(tables, name, &Table::name);
      if (!file) file.emplace(*written.insert(result).first, File::Mode::write);
      write_table(*file, offsets.at(name), table.type, piece.volume * (table.values() / plan_.start.volumes()) + first,
                  values);
    }
  }
  return written;
}

}  // namespace tomobatch
