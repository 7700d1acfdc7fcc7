#include "algorithms/evidence.hpp"

namespace tomobatch {

void append_binned(std::span<const float> line, Index bin, std::vector<double>& means) {
  for (Index first = 0; first + bin <= std::ssize(line); first += bin) {
    double sum = 0;
    int count = 0;
    for (const float value : line.subspan(first, bin))
      sum += is_finite(value) ? value : 0, count += is_finite(value) ? 1 : 0;
    means.push_back(sum / count);
  }
}

Evidence blend_rows(Device& device, const Sinograms& sinograms, const RowSample& sample, const LineBlends& blends,
                    Index bin) {
  const std::vector<Index> rows = sample.within(sinograms.rows());
  if (rows.empty()) return {};
  const Index columns = sinograms.data.extent.columns;
  const auto shares = device.upload<ops::BlendLines::Share>(blends.shares);
  const auto terms =
      static_cast<int>(std::ssize(blends.shares) / blends.lines / (blends.differs_by_column ? columns : 1));
  const Slab blended = device.make_slab({columns, blends.lines, std::ssize(rows)});
  device.apply(blended,
               ops::BlendLines{sinograms.row(rows[0]), sample.step(), shares.get(), terms, blends.differs_by_column});
  const std::vector<float> values = device.download(blended.values, blended.extent.voxels());
  Evidence evidence;
  for (Index line = 0; line < blends.lines * std::ssize(rows); ++line)
    append_binned(std::span(values).subspan(line * columns, columns), bin, evidence[rows[line / blends.lines]]);
  return evidence;
}

}  // namespace tomobatch
