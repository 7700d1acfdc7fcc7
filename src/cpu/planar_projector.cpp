#include "cpu/planar_projector.hpp"

#include <algorithm>
#include <bit>

#include "backend/patch_projector.hpp"
#include "cpu/blocks.hpp"
#include "cpu/strip.hpp"
#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

int lanes_for(Index slices) {
  return static_cast<int>(std::bit_ceil<std::size_t>(std::clamp<Index>(slices, 8, kMaxLanes)));
}

Index block_count(Index columns, Index lines) {
  return ceil_div<Index>(columns, kBlockSide) * ceil_div<Index>(lines, kBlockSide);
}

using StripValues = std::array<float, kBlockSide>;

void copy_kept(const float* values, const float* mask, int count, float* to) {
  for (int i = 0; i < count; ++i) {
    const float value = values[i];
    to[i] = mask[i] != 0 ? value : 0;
  }
}

/// A function of its own, since GCC does not vectorize a loop that builds the struct in its body.
float updated(float old, float sum, float weight, float min, float max) {
  return VoxelStep::Input{weight, min, max}.updated(old, sum);
}

struct Tables {
  ProjectorSetup setup;
  std::vector<Subset> subsets;
};

class PlanarProjection final : public Projection {
 public:
  PlanarProjection(Device& device, const Tables& tables, int slices)
      : device_(device),
        setup_(tables.setup),
        scan_(setup_.scan),
        subsets_(tables.subsets),
        slices_(slices),
        volume_(setup_.interpolates() ? Operand{{0, 0}} : make_operand(volume_memory_, {scan_.nx, scan_.ny})),
        rays_(make_operand(rays_memory_, {scan_.columns, std::ssize(subsets_[0].views)})) {}

  void load_volume(Field volume, Field mask) override {
    const StripField voxels(volume, slices_);
    const StripField masks(mask, slices_);
    for_each_strip(volume_, scan_.nx, scan_.ny, [&](Strip& strip, int x, int y, int count) {
      const Index first = Index{y} * scan_.nx + x;
      for (int slice = 0; slice < slices_; ++slice)
        copy_kept(voxels.at(slice, first), masks.at(slice, first), count, strip.of_slice(slice));
    });
  }

  void load_rays(int subset, Field rays, Field measured) override {
    const Subset& own = subsets_[subset];
    const StripField sinograms(rays, slices_);
    const StripField measurements(measured, slices_);
    for_each_strip(rays_, scan_.columns, std::ssize(own.views), [&](Strip& strip, int column, int view, int count) {
      const StripValues gains = gains_of(own.views[view], column, count);
      const Index first = Index{own.lines[view]} * scan_.columns + column;
      for (int slice = 0; slice < slices_; ++slice) {
        const float* values = sinograms.at(slice, first);
        const float* measurement = measurements.at(slice, first);
        float* operand = strip.of_slice(slice);
        for (int i = 0; i < count; ++i) {
          const float value = values[i] * gains[i];
          operand[i] = is_finite(measurement[i]) ? value : 0;
        }
      }
    });
  }

  std::vector<double> forward(int subset, const RayStep& step) override {
    const Subset& own = subsets_[subset];
    const int views = static_cast<int>(own.views.size());
    std::vector<double> block_squares(block_count(scan_.columns, views) * slices_);
    for_each_block(scan_.columns, views, [&](Index index, const Block& block, float* sums) {
      sum_rays(scan_, own, block, volume_, sums);
      vectorized([&](auto /*bytes*/) { finish_rays(own, block, sums, step, &block_squares[index * slices_]); });
    });
    std::vector<double> squares(slices_);
    for (std::size_t i = 0; i < block_squares.size(); ++i) squares[i % slices_] += block_squares[i];
    return squares;
  }

  void backward(int subset, const VoxelStep& step) override {
    for_each_block(scan_.nx, scan_.ny, [&](Index /*index*/, const Block& block, float* sums) {
      sum_voxels(scan_, setup_.weighing(), subsets_[subset], block, rays_, sums);
      vectorized([&](auto /*bytes*/) { finish_voxels(block, sums, step); });
    });
  }

 private:
  StripValues gains_of(const View& view, int first_column, int count) const {
    StripValues gains{};
    if (setup_.interpolates()) return gains.fill(1), gains;
    for (int i = 0; i < count; ++i) gains[i] = static_cast<float>(view.gain(first_column + i));
    return gains;
  }

  Operand make_operand(Buffer<float>& buffer, Frame frame) {
    const int lanes = lanes_for(slices_);
    buffer = device_.memory().allocate<float>(frame.rows() * lanes);
    const Index line = Index{frame.pitch()} * lanes;
    device_.threads().for_each(frame.rows() / frame.pitch(),
                               [&](Index i) { std::fill_n(buffer.get() + i * line, line, 0); });
    return {frame, buffer.get(), lanes};
  }

  /// Calls `fill(strip, first column, line, columns)` for each strip of the operand, and stores it there.
  template <class Fill>
  void for_each_strip(const Operand& operand, int columns, Index lines, Fill fill) const {
    device_.threads().for_each(lines, [&](Index index) {
      const int line = static_cast<int>(index);
      Strip strip(operand.lanes);
      for (int column = 0; column < columns; column += kBlockSide) {
        const int count = std::min(kBlockSide, columns - column);
        vectorized([&](auto /*bytes*/) { fill(strip, column, line, count); });
        strip.store(operand.at(column, line), count);
      }
    });
  }

  /// One pass can take minutes, so each block is a safe point to stop at.
  template <class Visit>
  void for_each_block(int columns, int lines, Visit visit) const {
    const int blocks_across = ceil_div(columns, kBlockSide);
    device_.threads().for_each(block_count(columns, lines), [&](Index index) {
      device_.stop().check();
      const int column = static_cast<int>(index % blocks_across) * kBlockSide;
      const int line = static_cast<int>(index / blocks_across) * kBlockSide;
      alignas(64) std::array<float, std::size_t{kBlockCells} * kMaxLanes> sums;
      std::fill_n(sums.begin(), kBlockCells * rays_.lanes, 0);
      visit(index, Block{column, line, std::min(kBlockSide, columns - column), std::min(kBlockSide, lines - line)},
            sums.data());
    });
  }

  void finish_rays(const Subset& subset, const Block& block, const float* sums, const RayStep& step,
                   double* squares) const {
    const int count = block.columns;
    const Index rays = scan_.ray_extent(1).cells();
    const StripField measurements(step.measured, slices_);
    const StripField weights(step.weight, slices_);
    Strip strip(rays_.lanes);
    for (int line = 0; line < block.lines; ++line) {
      const View& view = subset.views[block.first_line + line];
      const StripValues gains = gains_of(view, block.first_column, count);
      StripValues lengths{};
      for (int i = 0; i < count; ++i)
        lengths[i] = static_cast<float>(view.path(block.first_column + i, true).length * scan_.voxel_size);
      const Index first = Index{subset.lines[block.first_line + line]} * scan_.columns + block.first_column;
      strip.load(sums + Index{Block::cell(0, line)} * rays_.lanes);
      for (int slice = 0; slice < slices_; ++slice) {
        float* own = strip.of_slice(slice);
        if (step.integrals != nullptr) {
          for (int i = 0; i < count; ++i) step.integrals[slice * rays + first + i] = own[i] * lengths[i];
        }
        const float* measured = measurements.at(slice, first);
        const float* weight = weights.at(slice, first);
        double own_squares = 0;
#pragma omp simd reduction(+ : own_squares)
        for (int i = 0; i < count; ++i) {
          const float residual = RayStep::residual({measured[i], weight[i]}, own[i] * lengths[i]);
          own_squares += static_cast<double>(residual) * residual;
          own[i] = residual * weight[i] * gains[i];
        }
        squares[slice] += own_squares;
      }
      strip.store(rays_.at(block.first_column, block.first_line + line), count);
    }
  }

  void finish_voxels(const Block& block, const float* sums, const VoxelStep& step) const {
    const int count = block.columns;
    const Index voxels = scan_.volume_extent(1).cells();
    const float gain = setup_.voxel_gain();
    const StripField volume({step.volume, voxels}, slices_);
    const StripField weights(step.weight, slices_);
    const StripField masks(step.mask, slices_);
    const StripField mins(step.min, slices_);
    const StripField maxes(step.max, slices_);
    Strip strip(rays_.lanes);
    for (int line = 0; line < block.lines; ++line) {
      const Index first = Index{block.first_line + line} * scan_.nx + block.first_column;
      strip.load(sums + Index{Block::cell(0, line)} * rays_.lanes);
      for (int slice = 0; slice < slices_; ++slice) {
        float* own = strip.of_slice(slice);
        const float* old = volume.at(slice, first);
        float* values = step.volume + slice * voxels + first;
        if (step.finished == nullptr || step.finished[slice] == 0) {
          const float* weight = weights.at(slice, first);
          const float* min = mins.at(slice, first);
          const float* max = maxes.at(slice, first);
#pragma omp simd
          for (int i = 0; i < count; ++i) values[i] = updated(old[i], own[i] * gain, weight[i], min[i], max[i]);
        }
        copy_kept(values, masks.at(slice, first), count, own);
      }
      if (volume_memory_) strip.store(volume_.at(block.first_column, block.first_line + line), count);
    }
  }

  Device& device_;
  const ProjectorSetup& setup_;
  const Scan& scan_;
  const std::vector<Subset>& subsets_;
  int slices_;
  Buffer<float> volume_memory_;
  Buffer<float> rays_memory_;
  Operand volume_;
  Operand rays_;  // times each ray's gain
};

class PlanarProjector final : public Projector {
 public:
  PlanarProjector(Device& device, const ProjectorSetup& setup)
      : device_(device), tables_{setup, setup.planar_subsets()} {}

  std::string name() const override { return std::string(name_of(instruction_set())) + " vectors"; }
  Index stack_size(Index slices) const override { return std::min<Index>(slices, kMaxLanes); }
  std::unique_ptr<Projection> open(std::span<const float> magnitudes) const override {
    return std::make_unique<PlanarProjection>(device_, tables_, static_cast<int>(magnitudes.size()));
  }

 private:
  Device& device_;
  Tables tables_;
};

}  // namespace

std::unique_ptr<Projector> make_planar_projector(Device& device, const ProjectorSetup& setup) {
  return std::make_unique<PlanarProjector>(device, setup);
}

std::size_t projector_bytes(const ProjectorSetup& setup, Index slices) {
  const Scan& scan = setup.scan;
  if (scan.beam == Beam::cone) return cone_projector_bytes(setup);
  const Index views = ceil_div<Index>(std::ssize(scan.angles), setup.subsets);
  const Index rows = (setup.interpolates() ? 0 : Frame(scan.nx, scan.ny).rows()) + Frame(scan.columns, views).rows();
  return lanes_for(slices) * (rows * sizeof(float) + block_count(scan.columns, views) * sizeof(double));
}

}  // namespace tomobatch::cpu
