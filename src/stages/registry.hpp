#pragma once

#include "stages/common/stage.hpp"

namespace tomobatch {

StageType normalize_type();
StageType minus_log_type();
StageType remove_rings_type();
StageType remove_zingers_type();
StageType paganin_type();
StageType linearize_type();
StageType sirt_type();
StageType cgls_type();
StageType tv_type();
StageType fbp_type();
StageType project_type();
StageType noise_type();
StageType hu_to_attenuation_type();
StageType attenuation_to_hu_type();
StageType equalize_type();
StageType window_type();
StageType standardize_type();
StageType reorient_type();
StageType resample_type();
StageType crop_type();
StageType bin_type();
StageType multiply_type();
StageType fill_type();
StageType save_type();
StageType compare_type();
StageType preview_type();
StageType export_type();

/// What `geometry.roll` puts before a solver, or after `project` if it `leans`. No job names it.
const StageType& roll_type(bool leans);

const std::vector<StageType>& stage_types();
/// Throws JobError with the nearest name.
const StageType& stage_type(std::string_view name);

}  // namespace tomobatch
