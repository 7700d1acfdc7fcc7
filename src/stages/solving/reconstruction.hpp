#pragma once

#include "stages/common/stage.hpp"
#include "stages/solving/axis_flaws.hpp"

namespace tomobatch {

/// What all solvers share: their geometry and grid, a centre that is found or tried out, and the table of residuals.
class Reconstruction : public Stage {
 public:
  Range needs(Range wanted) const final;
  std::size_t working_bytes(const DeviceModel& model, Workload load) const final;

  Tally gather(Device& device, const Piece& piece) const override;
  void run(RunContext& context, std::span<Piece* const> pieces) const final;
  std::vector<Attribute> attributes(const Tally& yield) const override;
  Evidence inspect(Device& device, const Piece& piece) const final;
  std::vector<std::string> flaws(const Evidence& evidence, const Tally& yield) const final;

  /// With the centre that was found for the piece's volume.
  Scan scan_for(const Piece& piece) const;
  /// Gives the piece the centre that it used, and a warning if that is doubtful.
  void report_center(Piece& piece) const;
  /// Gives the piece the residuals and the warnings of some of a report's systems.
  void hand_over(const SolveReport& report, Range systems, Piece& piece) const;

 protected:
  /// If it `joins_slices`, those of a parallel or fan beam are one system too.
  Reconstruction(const PlanContext& context, std::optional<int> iterations, bool joins_slices = false);

  const Scan& scan() const { return scan_; }
  bool is_trial() const { return !trial_centers_.empty(); }
  bool is_one_system() const { return scan_.couples_slices() || traits_.flow == Flow::whole; }
  /// How many systems these slices of the output belong to.
  Index systems_in(Index slices) const { return is_one_system() ? 1 : slices; }
  double updates_per_slice() const { return scan_.updates() / static_cast<double>(scan_.slice_window.count); }

  /// The detector rows that some slices take, where those are coupled.
  virtual Range rows_for(Range /*wanted*/) const { return {0, rows_}; }
  virtual std::size_t solving_bytes(const DeviceModel& model, Workload load) const = 0;
  /// As `run`, for pieces of one geometry. Where slices are coupled there is one.
  virtual void solve(RunContext& context, const Scan& scan, std::span<Piece* const> pieces) const = 0;

 private:
  Reconstruction(const PlanContext& context, std::optional<int> iterations, bool joins_slices, const Scan& scan);

  void try_centers(RunContext& context, Piece& piece) const;

  Scan scan_;
  std::string name_;
  std::string suffix_;
  Index residual_columns_;
  Index rows_;
  Blocks columns_;  // of the detector, by which the job counts centres
  double given_center_;
  bool finds_center_;
  bool has_default_width_;
  std::vector<double> trial_centers_;
  Index trial_row_;
  std::optional<double> given_roll_;
  AxisCheck axis_check_;
};

/// A grid with more voxels on each side, to solve on.
class Padding {
 public:
  /// Throws MismatchError if the larger grid is not sound.
  Padding(const Scan& scan, int voxels, const std::string& place);

  int voxels() const { return voxels_; }
  /// Slices above and below.
  int slices() const { return slices_; }
  Scan widen(const Scan& scan) const { return padded(scan, voxels_); }
  /// Takes the larger grid's voxels away from the sides, and from above and below.
  Slab crop(Device& device, Slab volume) const { return crop(device, std::move(volume), slices_); }
  Slab crop_sides(Device& device, Slab volume) const { return crop(device, std::move(volume), 0); }

 private:
  Slab crop(Device& device, Slab volume, int slices) const;

  int voxels_;
  int slices_;
};

Parameter pad_parameter(
    const char* help =
        "For objects wider than the detector: solves on a grid with this many more voxels on each side, and crops");
Parameter precision_parameter(const char* fallback = "mixed");
Precision precision_of(const Settings& settings);
Precision precision_to_project(const Scan& scan, Precision wanted);
Filter filter_of(const Settings& settings);
/// Whether the job's slices have no others to share their weights with: it has a single detector row, or tries centres.
bool has_one_slice(const PlanContext& context);

}  // namespace tomobatch
