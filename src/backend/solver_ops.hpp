#pragma once

#include "backend/projector.hpp"
#include "backend/voxel_ops.hpp"

// The steps of the solvers between their projections.

namespace tomobatch::ops {

/// Nesterov's step: goes on past the value, away from `previous`, which then takes the value.
struct Extrapolate {
  float* previous;
  Index cells;
  const float* shares;  // of the last step, for each slice
  Field min;
  Field max;
  const float* finished;  // as in VoxelStep

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    float& last = previous[at.slice * cells + at.cell];
    const float ahead = value + shares[at.slice] * (value - last);
    last = value;
    const float bounded = at_most(at_least(ahead, min.at(at.slice, at.cell)), max.at(at.slice, at.cell));
    return finished != nullptr && finished[at.slice] != 0 ? value : bounded;
  }
};

/// numerator / value, or 0 where the value is below `least` or the mask drops it.
struct Invert {
  float numerator;
  float least;
  Field mask;
  float floor = 0;  // of what it divides by
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return mask.keeps(at.slice, at.cell) && value >= least ? numerator / at_least(value, floor) : 0;
  }
};

/// Averages each `factor` neighbouring columns of `source`.
struct MergeColumns {
  Field source;
  int factor;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    float sum = 0;
    for (int i = 0; i < factor; ++i) sum += source.at(at.slice, at.cell * factor + i);
    return sum / static_cast<float>(factor);
  }
};

/// The transpose of MergeColumns. Gives zero where `measured` is not finite.
struct SplitColumns {
  Field source;
  Field measured;
  int factor;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Index cell = at.cell / factor;
    return is_finite(measured.at(at.slice, cell)) ? source.at(at.slice, cell) / static_cast<float>(factor) : 0;
  }
};

/// own value + others other, with two factors for each slice.
struct Combine {
  const float* own;
  const float* others;
  Field other;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return own[at.slice] * value + others[at.slice] * other.at(at.slice, at.cell);
  }
};

struct Add {
  Field other;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return value + other.at(at.slice, at.cell);
  }
};

/// Turns line integrals that were gathered in parts into residuals.
struct Residual {
  Field measured;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float integral) const {
    return RayStep::residual({measured.at(at.slice, at.cell)}, integral);
  }
};

/// A back projection's step, for sums that were gathered in parts.
struct TakeStep {
  VoxelStep step;
  Field sums;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return step.updated(at.slice, at.cell, value, sums.at(at.slice, at.cell));
  }
};

struct PickLines {
  SlabView source;
  const int* lines;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    return source.values[(at.slice * source.extent.lines + lines[at.line]) * source.extent.columns + at.column];
  }
};

/// Stores each line as the line of `target` that `lines` names for it.
struct PutLines {
  SlabView target;
  const int* lines;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    target.values[(at.slice * target.extent.lines + lines[at.line]) * target.extent.columns + at.column] = value;
    return value;
  }
};

}  // namespace tomobatch::ops
