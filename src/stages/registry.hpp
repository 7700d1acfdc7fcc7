#pragma once

#include "stages/stage.hpp"

namespace tomobatch {

StageType normalize_type();
StageType minus_log_type();
StageType sirt_type();
StageType equalize_type();

const std::vector<StageType>& stage_types();
/// Throws JobError with the nearest name.
const StageType& stage_type(std::string_view name);

}  // namespace tomobatch
