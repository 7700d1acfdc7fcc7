#include "solvers/fbp_filter.hpp"

#include <algorithm>
#include <numbers>

#include "geometry/fbp_geometry.hpp"

namespace tomobatch {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr Index kRowsAtOnce = 32;

/// The inverse transform of |f| up to half a cycle a column.
double ramp_at(double column) {
  if (column == 0) return 0.25;
  const double phase = kPi * column;
  return std::sin(phase) / (2 * phase) + (std::cos(phase) - 1) / (2 * phase * phase);
}

/// A window that is a sum of cosines makes a sum of shifted ramps.
double filter_at(Filter filter, double column) {
  const auto pair = [&](double shift) { return ramp_at(column - shift) + ramp_at(column + shift); };
  switch (filter) {
    case Filter::shepp_logan:
      return 2 / (kPi * kPi * (1 - 4 * column * column));
    case Filter::cosine:
      return 0.5 * pair(0.5);
    case Filter::hamming:
      return 0.54 * ramp_at(column) + 0.23 * pair(1);
    case Filter::hann:
      return 0.5 * ramp_at(column) + 0.25 * pair(1);
    default:
      return ramp_at(column);
  }
}

ConvolutionPlan convolution_for(const Scan& scan, int pad) {
  return {scan.columns + 2 * pad, static_cast<int>(shadow_of_grid(scan).count)};
}

}  // namespace

Scan FbpFilter::widened(Scan scan) {
  const Range columns = shadow_of_grid(scan);
  scan.columns = static_cast<int>(columns.count);
  scan.center -= static_cast<double>(columns.first);
  return scan;
}

FbpFilter::FbpFilter(Device& device, const Scan& scan, Filter filter, int pad)
    : device_(device), pad_(pad), voxel_(voxel_sizes(scan)), plan_(convolution_for(scan, pad)) {
  const std::vector<float> weights = fbp_weights(scan);
  weights_ = device.upload<float>(weights);
  gain_ = std::ranges::max(weights);  // the weights of any filter add up to less than 1, without their signs
  const auto shift = static_cast<double>(shadow_of_grid(scan).first + pad);
  spectra_ = device.upload<fourier::Complex<float>>(
      plan_.spectra([&](int distance) { return filter_at(filter, distance + shift); }));
  if (!scan.couples_slices()) return;
  views_ = device.upload<ConeView>(all_views(scan));
  widened_views_ = device.upload<ConeView>(all_views(widened(scan)));
}

void FbpFilter::apply(const SlabView& measured, bool has_all_lines, const int* lines, Index first_row,
                      const SlabView& filtered) const {
  const Extent all = filtered.extent;
  const Slab room = device_.make_slab({plan_.inputs, all.lines, std::min(all.slices, kRowsAtOnce)});
  for (const Range rows : cut({0, all.slices}, kRowsAtOnce)) {
    const SlabView weighed = room.slices({0, rows.count});
    const ops::ScanLines places{lines, views_.get(), voxel_, first_row + rows.first};
    device_.apply(weighed, ops::WeighLines{{measured.slices(rows)}, has_all_lines, places, weights_.get(), pad_});
    device_.convolve({plan_, spectra_.get(), weighed, filtered.slices(rows)});
  }
  // The back projector divides by this cosine.
  if (widened_views_) device_.apply(filtered, ops::WeighByCosine{{lines, widened_views_.get(), voxel_, first_row}});
}

std::size_t FbpFilter::kept_bytes(const Scan& scan, int pad) {
  return scan.ray_extent(1).with_slices(1).bytes() + convolution_for(scan, pad).spectra_bytes() +
         (scan.couples_slices() ? 2 * scan.angles.size() * sizeof(ConeView) : 0);
}

std::size_t FbpFilter::working_bytes(Extent measured, int pad) {
  return Extent{measured.columns + Index{2} * pad, measured.lines, std::min(measured.slices, kRowsAtOnce)}.bytes();
}

FbpFilter::Transposed::Transposed(Device& device, const Scan& scan, Filter filter, int pad)
    : filter_(device, scan, filter, pad), plan_(filter_.plan_.outputs, filter_.plan_.inputs) {
  const auto shift = static_cast<double>(shadow_of_grid(scan).first + pad);
  spectra_ = device.upload<fourier::Complex<float>>(
      plan_.spectra([&](int distance) { return filter_at(filter, shift - distance); }));
}

void FbpFilter::Transposed::apply(const SlabView& filtered, const SlabView& measured) const {
  Device& device = filter_.device_;
  const Extent all = filtered.extent;
  if (filter_.widened_views_)
    device.apply(filtered, ops::WeighByCosine{{nullptr, filter_.widened_views_.get(), filter_.voxel_, 0}});
  const Slab room = device.make_slab({plan_.outputs, all.lines, std::min(all.slices, kRowsAtOnce)});
  for (const Range rows : cut({0, all.slices}, kRowsAtOnce)) {
    const SlabView continued = room.slices({0, rows.count});
    device.convolve({plan_, spectra_.get(), filtered.slices(rows), continued});
    const ops::ScanLines places{nullptr, filter_.views_.get(), filter_.voxel_, rows.first};
    device.apply(measured.slices(rows), ops::FoldLines{continued, places, filter_.weights_.get(), filter_.pad_});
  }
}

}  // namespace tomobatch
