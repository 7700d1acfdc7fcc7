#include "stages/solving/tv_sample.hpp"

#include <numeric>

#include "backend/slabs.hpp"
#include "geometry/cone.hpp"
#include "solvers/tv.hpp"

namespace tomobatch {
namespace {

constexpr Index kSampleRows = 16;  // as many as share a weight on the CPU
constexpr Index kRunRows = 4;
constexpr Index kConeRows = 8;
constexpr Index kProbedRows = 32;

}  // namespace

TvSample::TvSample(const ProjectorSetup& setup, const TvShape& shape, Index rows)
    : rows_(rows), shape_(shape), demand_{.setup = setup, .scans = 2} {
  const Scan& scan = setup.scan;
  demand_.planar_slices = std::min(rows, scan.couples_slices() ? kConeRows : kSampleRows);
  if (scan.couples_slices()) {
    central_row_ = central_row(scan, rows);
    rows_per_slice_ = scan.voxel_height * scan.magnification() / scan.row_size;
    shape_.z_scale *= rows_per_slice_;
    demand_.setup.scan = central_slice(scan);
  }
  if (shape.couples_slices()) shape_.depth = central_row_ || demand_.slices() == rows ? demand_.slices() : kRunRows;
  demand_.volumes = demand_.volumes_at_once = 1 + tv_volumes(shape_);
  demand_.kept_bytes = tv_spare_bytes(demand_.setup.scan);
}

std::size_t TvSample::bytes(const DeviceModel& model) const {
  const Scan& scan = demand_.setup.scan;
  const Index slices = demand_.slices();
  return demand_.volumes * scan.volume_extent(slices).bytes() + demand_.scans * scan.ray_extent(slices).bytes() +
         demand_.kept_bytes + model.projector_bytes(demand_.setup, slices);
}

/// Spread evenly over the rows' variance, so that air above and below the object gets few or none.
std::vector<Index> TvSample::starts_of_runs(Device& device, const ReadRow& read) const {
  const Index runs = demand_.slices() / shape_.depth;
  const auto start_around = [&](Index row, Index length) {
    return std::clamp<Index>(row - length / 2, 0, rows_ - length);
  };
  std::vector<Index> starts(runs);
  if (central_row_ || demand_.slices() == rows_) {
    std::iota(starts.begin(), starts.end(), start_around(central_row_.value_or(0), demand_.slices()));
    return starts;
  }
  const Index probes = std::min(rows_, kProbedRows);
  std::vector<double> below{0};  // each probe's variance, summed
  for (Index probe = 0; probe < probes; ++probe) {
    const Summary row = summarize_all(device, read((2 * probe + 1) * rows_ / (2 * probes)));
    const double variance = row.count > 0 ? row.squares - row.sum * row.sum / static_cast<double>(row.count) : 0;
    below.push_back(below.back() + std::max(variance, DBL_MIN));
  }
  for (Index run = 0; run < runs; ++run) {
    const double wanted = below.back() * (static_cast<double>(run) + 0.5) / static_cast<double>(runs);
    const Index probe = std::ranges::upper_bound(below, wanted) - below.begin() - 1;
    const double place = static_cast<double>(probe) + (wanted - below[probe]) / (below[probe + 1] - below[probe]);
    starts[run] = start_around(static_cast<Index>(place * static_cast<double>(rows_)) / probes, shape_.depth);
  }
  return starts;
}

TvWeight TvSample::choose_weight(Operator& system_matrix, const ReadRow& read, float min, float max) const {
  const Array measured = system_matrix.make(Domain::projections, 1);
  Index slice = 0;
  for (const Index start : starts_of_runs(system_matrix.device(), read)) {
    for (Index row = start; row < start + shape_.depth; ++row) measured.store({slice++, 1}, read(row));
  }
  TvWeight weight =
      choose_tv_weight(system_matrix, shape_, measured, Field::uniform(1), Field::uniform(min), Field::uniform(max));
  // A slice's TV stands against the misfit of all its rows.
  weight.scale(rows_per_slice_);
  return weight;
}

}  // namespace tomobatch
