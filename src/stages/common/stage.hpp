#pragma once

#include <map>
#include <memory>
#include <optional>

#include "io/image_file.hpp"
#include "io/result_file.hpp"
#include "pictures/preview.hpp"
#include "stages/common/piece.hpp"
#include "stages/common/plan_context.hpp"
#include "stages/common/run_context.hpp"

namespace tomobatch {

/// The slices that go into a stage and come out, over all of a task's pieces.
struct Workload {
  Index input;
  Index output;
  bool several;  // pieces
};

class Splittable;

/// What the plan must know of a stage. The defaults suit one that maps each slice on its own.
struct StageTraits {
  /// How the slices of the output depend on those of the input. A `whole` stage can only make all at once.
  enum class Flow { one_to_one, disjoint, overlapping, whole };

  Flow flow = Flow::one_to_one;
  std::vector<SideFile> sides;
  /// Its datasets in the result, each without the axes of the volumes.
  std::vector<Table> tables;
  /// The settings whose defaults depend on the data.
  std::map<std::string, Value> resolved;

  /// How many times it must `gather` from a whole volume before it can run on any part of it.
  int rounds = 0;
  bool spans_batch = false;  // each round's tally is that of all volumes of all items
  int own_rounds = 0;        // but for so many at the start
  /// Gives a volume's tally of the next round, where that follows from the earlier ones. Its pass is then left out.
  std::function<std::optional<Tally>(std::span<const Tally> earlier)> foresee;
  Index volumes_together = 1;
  /// If its one round needs only some runs of slices, a pass that stores nothing reads only those.
  std::vector<Range> sample;
  /// A round whose counts grow with the volume. A slab is sent only those that it needs, and rank 0 holds all.
  int long_round = -1;
  std::function<Range(Range slices)> counts_for;
  std::size_t tally_bytes = 0;

  /// The columns, lines and slices that it keeps, if it does nothing else. A first stage leaves that to the reader.
  std::optional<std::array<Range, 3>> box;
  /// The same for flips and permutations. So does a stage that moves the slices' axis, for a scratch file.
  std::optional<Turn> turn;
  /// It counts and stores nothing, so slabs that overlap or skip slices may go through it.
  bool may_repeat = false;
  /// The slices above and below each that it takes to make that one.
  Index margin = 0;
  /// It stores nothing, and counts in a piece's own slices alone. So a later stage's margins may go through it.
  bool allows_margins = false;
  /// It looks for flaws in an item's first volume.
  bool inspects = false;
  /// The name under which the data at this point is stored in the result.
  std::optional<std::string> saves_as;
  std::optional<Preview> preview;
  /// The range of its integers is its yield. If it `converts_last`, that is known only when all volumes have passed.
  std::optional<ImageFile> exports;
  bool converts_last = false;

  /// The stage's name, if finite values can leave it as others. The run then reports that: as a warning, or as the
  /// item's error if the stage projects, since that spreads them over the whole image.
  std::string may_overflow;

  /// The geometry of a stage that projects. Its output is stored where another stage's would be made again.
  const Scan* scan = nullptr;
  Work work_per_slice;         // of the output, where that is more than moving it
  std::size_t kept_bytes = 0;  // in the RunContext, from one task to the next
  const Splittable* splittable = nullptr;
  /// Split, it takes each slice of its input on one rank and once, so the stages before it need no scratch file.
  bool reads_rows_once = false;
  /// Split, it takes a few lines at a time. Stages before it that keep their lines apart then need no scratch file.
  bool reads_lines = false;
  /// Any of a slice's lines can go through it without the others, and it adds only warnings to the result.
  bool keeps_lines_apart = false;

  bool turns_slices() const { return turn && turn->moves_slices(); }
  bool overlaps() const { return flow == Flow::overlapping || flow == Flow::whole; }
};

/// One part of a pipeline, planned for one item. Its constructor sets the traits, and most stages override only `run`.
class Stage {
 public:
  using Flow = StageTraits::Flow;

  explicit Stage(Layout output) : output_(std::move(output)) {}
  virtual ~Stage() = default;

  const Layout& output() const { return output_; }
  const StageTraits& traits() const { return traits_; }

  /// Replaces each piece's data by the slices that it wants. The pieces may come from several items of one shape, and
  /// can then share launches.
  virtual void run(RunContext& context, std::span<Piece* const> pieces) const = 0;
  /// Device memory that `gather` or `run` takes beside its input and side files.
  virtual std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const { return 0; }
  /// The slices of the input that it takes to make these.
  virtual Range needs(Range wanted) const {
    if (traits_.margin == 0) return wanted;
    return overlap({wanted.first - traits_.margin, wanted.count + 2 * traits_.margin}, {0, output_.extent.slices});
  }
  /// One piece's share of the round that follows `piece.tallies`.
  virtual Tally gather(Device& /*device*/, const Piece& /*piece*/) const { return {}; }
  /// From all that the pieces have yielded. Their names and sizes must not depend on that.
  virtual std::vector<Attribute> attributes(const Tally& /*yield*/) const { return {}; }
  /// What the piece's own slices say of flaws in the input. Pieces that overlap must say the same under a key.
  virtual Evidence inspect(Device& /*device*/, const Piece& /*piece*/) const { return {}; }
  /// Warnings, from what all pieces have said and yielded.
  virtual std::vector<std::string> flaws(const Evidence& /*evidence*/, const Tally& /*yield*/) const { return {}; }

 protected:
  StageTraits traits_;

 private:
  Layout output_;
};

inline std::string overflow_message(const std::string& stage) {
  return stage + ": its values overflowed float32, which ends at 3.4e38. Scale the data down with multiply";
}

struct StageType {
  std::string name;
  std::string summary;
  ParameterTable parameters;
  std::unique_ptr<Stage> (*plan)(const PlanContext& context);
  /// Adds the mistakes that the table cannot express. Any value may be missing.
  void (*check)(const Settings& settings, Mistakes& mistakes) = nullptr;
  std::optional<Domain> takes;
  std::optional<Domain> gives;  // by the job's geometry
  bool takes_channels = false;  // RGB(A) and complex
  bool keeps_attenuation = true;
  bool keeps_data = false;
  bool is_implied = false;  // by the geometry; it has the settings of the stage that it serves
};

template <class Planned>
std::unique_ptr<Stage> plan_stage(const PlanContext& context) {
  return std::make_unique<Planned>(context);
}

}  // namespace tomobatch
