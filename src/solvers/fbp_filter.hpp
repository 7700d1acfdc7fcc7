#pragma once

#include "backend/device.hpp"

namespace tomobatch {

enum class Filter { ramp, shepp_logan, cosine, hamming, hann };

/// The first half of filtered back projection: it weighs the lines of a scan and convolves them.
class FbpFilter {
 public:
  class Transposed;

  /// Each line is first continued by `pad` columns.
  FbpFilter(Device& device, const Scan& scan, Filter filter, int pad);

  /// The scan of the filtered lines. They cover the grid's shadow, also beside the detector.
  static Scan widened(Scan scan);
  /// No filtered value is greater than the largest measured one times this.
  double gain() const { return gain_; }

  /// Fills `filtered` with the `lines` of the detector's rows from `first_row` on. Those are on the device.
  /// `measured` has either just these lines or all. Gaps in it are bridged.
  void apply(const SlabView& measured, bool has_all_lines, const int* lines, Index first_row,
             const SlabView& filtered) const;

  static std::size_t kept_bytes(const Scan& scan, int pad);
  static std::size_t working_bytes(Extent measured, int pad);

 private:
  Device& device_;
  int pad_;
  Vector3 voxel_;
  ConvolutionPlan plan_;
  double gain_ = 0;
  Buffer<float> weights_;
  Buffer<fourier::Complex<float>> spectra_;
  Buffer<ConeView> views_;
  Buffer<ConeView> widened_views_;
};

class FbpFilter::Transposed {
 public:
  Transposed(Device& device, const Scan& scan, Filter filter, int pad);

  /// Both have all lines of their rows, from the first on. `filtered` is overwritten.
  void apply(const SlabView& filtered, const SlabView& measured) const;

 private:
  FbpFilter filter_;
  ConvolutionPlan plan_;
  Buffer<fourier::Complex<float>> spectra_;
};

}  // namespace tomobatch
