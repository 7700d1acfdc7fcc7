#pragma once

#include <map>
#include <vector>

#include "backend/device.hpp"

// Samples of a scan that are fixed by its shape, so that slabs can each take their part.

namespace tomobatch {

/// Figures by detector row, or by another key.
using Evidence = std::map<Index, std::vector<double>>;

/// Some rows of a scan, with all their views.
struct Sinograms {
  SlabView data;
  Index first_row;

  Range rows() const { return {first_row, data.extent.slices}; }
  SlabView row(Index index) const { return data.slices({index - first_row, 1}); }
};

/// At most so many of a scan's rows, evenly spread.
class RowSample {
 public:
  RowSample(Index rows, Index most) : step_(ceil_div(rows, most)), first_((rows - 1) % step_ / 2) {}

  Index step() const { return step_; }
  Index first() const { return first_; }
  std::vector<Index> within(Range rows) const {
    std::vector<Index> own;
    for (Index row = first_ + round_up(at_least<Index>(rows.first - first_, 0), step_); row < rows.end(); row += step_)
      own.push_back(row);
    return own;
  }

 private:
  Index step_;
  Index first_;
};

/// How to make a few lines of a sinogram's many, as ops::BlendLines takes it.
struct LineBlends {
  Index lines = 0;
  bool differs_by_column = false;
  std::vector<ops::BlendLines::Share> shares;
};

/// The blends of each sampled row, as means of `bin` columns.
Evidence blend_rows(Device& device, const Sinograms& sinograms, const RowSample& sample, const LineBlends& blends,
                    Index bin);

/// Appends the means of the finite values in each `bin` of a line's. What fills no bin is dropped.
void append_binned(std::span<const float> line, Index bin, std::vector<double>& means);

}  // namespace tomobatch
