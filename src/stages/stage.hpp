#pragma once

#include <map>
#include <memory>
#include <optional>

#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"
#include "io/input_file.hpp"
#include "io/result_file.hpp"
#include "pictures/preview.hpp"
#include "stages/piece.hpp"

namespace tomobatch {

/// What a stage reads beside the data. One with a single slice serves all slices.
struct Side {
  StoredArray array;
  std::string saved;            // if it is the result's image of this name, and no file
  bool follows_output = false;  // its slices are those of the stage's output, not of its input
  Index thickness = 1;          // of its slices for each of those

  Range slices_for(Range own) const {
    return array.extent().slices == 1 ? Range{0, 1} : Range{own.first * thickness, own.count * thickness};
  }
};
using SideFile = std::optional<Side>;

/// The slices that go into a stage and come out, over all of a task's pieces.
struct Workload {
  Index input;
  Index output;
  bool several;  // pieces
};

/// Where the steps of one volume's solve find its input, and keep their state.
struct StepFiles {
  StoredArray input;
  fs::path state;
};

/// A solve that couples all slices, as a chain of steps through files. Each step is shared out in slabs, reads only
/// what earlier steps wrote, and can be taken again after a kill. So each is a checkpoint, and any rank can take it.
class Stepwise {
 public:
  struct Step {
    Tally tally;
    double share;  // of the solve of the piece's slices
  };

  virtual ~Stepwise() = default;
  virtual std::uint64_t state_bytes() const = 0;  // for each volume
  virtual std::size_t step_bytes(const DeviceModel& model, Index slices) const = 0;
  /// Takes the step after `last` for the slices that the piece wants. The piece has no data and no sides.
  virtual Step step(Workshop& workshop, const Piece& piece, const Tally& last, const StepFiles& files) const = 0;
  /// After the last step, does for the piece what `run` would have done.
  virtual void collect(Device& device, Piece& piece, const Tally& last, const StepFiles& files) const = 0;
};

/// One step of a pipeline, planned for one item.
class Stage {
 public:
  /// How the slices of the output depend on those of the input.
  enum class Flow { one_to_one, disjoint, overlapping };

  explicit Stage(Layout output) : output_(std::move(output)) {}
  virtual ~Stage() = default;

  const Layout& output() const { return output_; }
  const std::vector<SideFile>& side_files() const { return side_files_; }
  /// Its datasets in the result, each without the axes of the volumes.
  const std::vector<Table>& tables() const { return tables_; }

  virtual Flow flow() const { return Flow::one_to_one; }
  /// The slices of the input that it takes to make these.
  virtual Range needs(Range wanted) const { return wanted; }
  /// Whether it can only make all slices at once.
  virtual bool is_indivisible() const { return false; }
  /// The columns, lines and slices that it keeps, if it does nothing else. As a first stage it is then left to the
  /// reader.
  virtual std::optional<std::array<Range, 3>> box() const { return std::nullopt; }
  /// How many volumes must go through it side by side.
  virtual Index volumes_together() const { return 1; }

  /// Device memory that `gather` or `run` takes beside its input and side files.
  virtual std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const { return 0; }
  /// What stays in the workshop from one task to the next.
  virtual std::size_t kept_bytes() const { return 0; }
  /// The geometry of a stage that projects. Its output is stored where another stage's would be made again.
  virtual const Scan* scan() const { return nullptr; }
  /// Estimated seconds for a slice of the output, where that is more than moving it.
  virtual double seconds_per_slice(const DeviceModel& /*model*/) const { return 0; }
  virtual const Stepwise* stepwise() const { return nullptr; }

  /// How many times the stage must look at a whole volume before it can run on any part of it.
  virtual int rounds() const { return 0; }
  /// Whether each round's tally is that of all volumes of all items.
  virtual bool spans_batch() const { return false; }
  /// One piece's share of the round that follows `piece.tallies`.
  virtual Tally gather(Device& /*device*/, const Piece& /*piece*/) const { return {}; }
  /// Replaces each piece's data by the slices that it wants. The pieces may come from several items of one shape, and
  /// can then share launches.
  virtual void run(Workshop& workshop, std::span<Piece* const> pieces) const = 0;

  /// The name under which the data at this point is stored in the result.
  virtual std::optional<std::string> saves_as() const { return std::nullopt; }
  virtual const Preview* preview() const { return nullptr; }
  /// From all that the pieces have yielded. Their names and sizes must not depend on that.
  virtual std::vector<Attribute> attributes(const Tally& /*yield*/) const { return {}; }
  /// Fills in the defaults that depend on the data.
  virtual void resolve(Value& /*settings*/) const {}

 protected:
  void add_side_file(SideFile file) { side_files_.push_back(std::move(file)); }
  void add_table(Table table) { tables_.push_back(std::move(table)); }

 private:
  Layout output_;
  std::vector<SideFile> side_files_;
  std::vector<Table> tables_;
};

/// What a stage is planned from.
struct StageContext {
  const Settings& settings;
  const Layout& input;
  const ScanSpec& geometry;
  const InputFile& item;
  const std::map<fs::path, InputFile>& files;  // every file that the job names
  const std::map<std::string, Layout>& saved;  // so far
  /// For the names of its tables and attributes: "_1", "_2" and so on if a later stage has the same, else empty.
  std::string suffix;
  std::vector<std::string>& warnings;
  bool is_only_item = false;  // that the job can name

  /// The file or the saved image at `key`, if any. It must have the shape of `layout`, or of one slice of it.
  SideFile side_file(std::string_view key, const Layout& layout, bool follows_output = false) const;
  /// The file at `key`, or else the item's `own`. It must hold detector frames like the input's, in any number: as they
  /// are now, or as they were before crop and bin. It is then cropped alike.
  SideFile frames(std::string_view key, const std::optional<StoredArray>& own) const;
  /// Throws MismatchError.
  [[noreturn]] void mismatch(std::string_view key, const std::string& message) const;
};

struct StageType {
  std::string name;
  std::string summary;
  ParameterTable parameters;
  std::unique_ptr<Stage> (*plan)(const StageContext& context);
  /// Adds the mistakes that the table cannot express. Any value may be missing.
  void (*check)(const Settings& settings, Mistakes& mistakes) = nullptr;
  std::optional<Domain> takes;
  std::optional<Domain> gives;  // by the job's geometry
  bool takes_channels = false;  // RGB(A) and complex
  bool keeps_attenuation = true;
  bool keeps_data = false;
};

template <class Planned>
std::unique_ptr<Stage> plan_stage(const StageContext& context) {
  return std::make_unique<Planned>(context);
}

}  // namespace tomobatch
