#pragma once

#include <tomobatch/tomobatch.hpp>

#include "backend/projector.hpp"
#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"

namespace tomobatch {

/// The geometry that a caller describes. Having no data yet, it says itself how large the detector is.
class GivenScan {
 public:
  /// Throws JobError or MismatchError.
  explicit GivenScan(const Options& options);

  /// The keys of `geometry`, and `precision`.
  static const ParameterTable& keys();

  const ScanSpec& spec() const { return spec_; }
  /// Throws JobError if the data has yet to tell the centre or the roll.
  const Scan& fixed_scan() const;
  const std::string& precision_name() const { return precision_name_; }
  Precision precision() const { return precision_; }
  /// What is implausible about it.
  const std::vector<std::string>& warnings() const { return warnings_; }

  Sizes volume_shape() const;
  Sizes scan_shape() const;
  /// Of what data of this shape and domain is mapped to. Throws JobError.
  Sizes result_shape(const Sizes& input, Domain from) const;
  bool couples_slices() const { return scan_.couples_slices(); }
  /// Of projections with so many rows.
  Layout layout(Index rows) const;

 private:
  Extent covering_detector() const;

  ScanSpec spec_;
  std::string precision_name_;
  Precision precision_;
  Extent detector_;
  Scan scan_;
  std::vector<std::string> warnings_;
};

}  // namespace tomobatch
