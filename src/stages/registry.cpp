#include "stages/registry.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {

const std::vector<StageType>& stage_types() {
  static const std::vector<StageType> types{remove_zingers_type(),
                                            normalize_type(),
                                            paganin_type(),
                                            minus_log_type(),
                                            linearize_type(),
                                            remove_rings_type(),
                                            sirt_type(),
                                            cgls_type(),
                                            tv_type(),
                                            fbp_type(),
                                            project_type(),
                                            noise_type(),
                                            hu_to_attenuation_type(),
                                            attenuation_to_hu_type(),
                                            equalize_type(),
                                            window_type(),
                                            standardize_type(),
                                            reorient_type(),
                                            resample_type(),
                                            crop_type(),
                                            bin_type(),
                                            multiply_type(),
                                            fill_type(),
                                            save_type(),
                                            compare_type(),
                                            preview_type(),
                                            export_type()};
  return types;
}

const StageType& stage_type(std::string_view name) {
  std::vector<std::string> names;
  for (const StageType& type : stage_types()) {
    if (type.name == name) return type;
    names.push_back(type.name);
  }
  throw JobError(fmt::format("unknown stage '{}'. {}", name, suggest(name, names)));
}

}  // namespace tomobatch
