#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "algorithms/sirt.hpp"
#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"
#include "io/nifti.hpp"

namespace tomobatch {

/// Statistics of part of a volume. Merging is exact, so the whole does not depend on how the volume was cut.
struct Tally {
  double low = INFINITY;
  double high = -INFINITY;
  std::vector<std::uint64_t> counts;

  void merge(const Tally& other);

  template <class Archive>
  void serialize(Archive& archive) {
    archive(low, high, counts);
  }
};

/// Warnings, each with a count that adds up over slabs.
using Notes = std::map<std::string, Index>;

/// Slices of one volume, on their way through the stages.
struct Piece {
  Slab data;
  std::vector<Slab> sides;     // the same slices of the running stage's side files
  std::vector<Tally> tallies;  // of the whole volume, from the running stage's rounds so far
  Notes notes;
  std::vector<float> residual;
  std::string error;  // fails this piece's item, and not those that share its launch

  void note(const std::string& warning, Index count) {
    if (count > 0) notes[warning] += count;
  }
};

/// What a rank keeps from slab to slab.
struct Workshop {
  Device& device;
  std::function<void(double share)> report_progress;  // of the running solve
  std::unique_ptr<SirtSolver> solver;
  double solver_seconds = 0;
  double updates = 0;
};

/// A file that a stage reads beside the data. One with a single slice serves all slices.
using SideFile = std::optional<StoredArray>;

/// One step of a pipeline, planned for one item.
class Stage {
 public:
  explicit Stage(Layout output) : output_(std::move(output)) {}
  virtual ~Stage() = default;

  const Layout& output() const { return output_; }
  const std::vector<SideFile>& side_files() const { return side_files_; }

  /// Device memory that `run` takes beside its input and side files, for `slices` slices in one piece or `several`.
  virtual std::size_t working_bytes(const DeviceModel& /*model*/, Index /*slices*/, bool /*several*/) const {
    return 0;
  }
  /// What stays in the workshop from one task to the next.
  virtual std::size_t kept_bytes() const { return 0; }
  /// A solver's geometry and cost. A solver's output is stored where another stage's would be made again.
  virtual const Scan* scan() const { return nullptr; }
  virtual double updates_per_slice() const { return 0; }
  virtual Index residual_columns() const { return 0; }

  /// How many times the stage must look at a whole volume before it can run on any part of it.
  virtual int rounds() const { return 0; }
  /// One piece's share of the round that follows `piece.tallies`.
  virtual Tally gather(Device& /*device*/, const Piece& /*piece*/) const { return {}; }

  /// The pieces may come from several items of one shape, and can then share launches.
  virtual void run(Workshop& workshop, std::span<Piece* const> pieces) const = 0;

 protected:
  void add_side_file(SideFile file) { side_files_.push_back(std::move(file)); }

 private:
  Layout output_;
  std::vector<SideFile> side_files_;
};

/// What a stage is planned from.
struct StageContext {
  const Settings& settings;
  const Layout& input;
  const ScanSpec& geometry;
  const std::map<fs::path, NiftiFile>& files;  // every file that the job names
  std::vector<std::string>& warnings;

  /// The file at `key`, if any. It must have the shape of `layout`, or of one slice of it.
  SideFile side_file(std::string_view key, const Layout& layout) const;
  /// The file at `key`, if any. It must hold detector frames like the input's, in any number.
  SideFile frames(std::string_view key) const;
};

struct StageType {
  std::string name;
  std::string summary;
  ParameterTable parameters;
  std::unique_ptr<Stage> (*plan)(const StageContext& context);
  bool takes_projections = false;
  bool solves = false;  // turns projections into a volume, by the job's geometry
  bool keeps_attenuation = true;
};

template <class Planned>
std::unique_ptr<Stage> plan_stage(const StageContext& context) {
  return std::make_unique<Planned>(context);
}

}  // namespace tomobatch
