#include "algorithms/regridding.hpp"

namespace tomobatch {

Slab turn_slab(Device& device, const SlabView& source, const Turn& turn, Range wanted) {
  const Selection all = all_of(source.extent);
  std::array<Index, 3> strides{1, source.extent.columns, source.extent.cells()};
  const float* first = source.values;
  for (int axis = 0; axis < 3; ++axis) {
    if (!turn.reversed[axis]) continue;
    first += strides[axis] * (all[axis].count - 1);
    strides[axis] = -strides[axis];
  }
  const auto [column, line, slice] = turn.axes.to_slab(strides);
  Slab result = device.make_slab(turn.of(source.extent).with_slices(wanted.count));
  device.apply(result, ops::Decode<float>{first + wanted.first * slice, {column, line, slice}});
  return result;
}

Slab sample_slab(Device& device, const SlabView& source, const Sampling& sampling, Range wanted) {
  const auto& [columns, lines, slices] = sampling.axes;
  Slab result = device.make_slab(sampling.extent().with_slices(wanted.count));
  if (sampling.sampler == Sampler::block_mean) {
    const auto start = [](const AxisSampling& axis) {
      const Taps block = axis.taps(0, Sampler::block_mean);
      return Index{std::min(block.first, block.second)};
    };
    const SlabView from_corner{source.values + start(lines) * source.extent.columns + start(columns), source.extent};
    device.apply(result, ops::BlockMean{from_corner, static_cast<int>(columns.step), static_cast<int>(lines.step),
                                        static_cast<int>(slices.step)});
    return result;
  }
  std::vector<Taps> taps;
  const auto add = [&](const AxisSampling& axis, Range samples, int first_held) {
    for (Index sample = samples.first; sample < samples.end(); ++sample) {
      const Taps own = axis.taps(sample, sampling.sampler);
      taps.push_back({own.first - first_held, own.second - first_held, own.share});
    }
  };
  add(columns, {0, columns.count}, 0);
  add(lines, {0, lines.count}, 0);
  add(slices, wanted, static_cast<int>(sampling.needs(wanted).first));
  const Buffer<Taps> tables = device.upload<Taps>(taps);
  const Taps* of_lines = tables.get() + columns.count;
  device.apply(result, ops::Interpolate{source, tables.get(), of_lines, of_lines + lines.count});
  return result;
}

std::size_t sampling_bytes(const Sampling& sampling, Index slices) {
  const Extent made = sampling.extent().with_slices(slices);
  return made.bytes() + (made.columns + made.lines + made.slices) * sizeof(Taps);
}

}  // namespace tomobatch
