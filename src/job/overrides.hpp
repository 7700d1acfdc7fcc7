#pragma once

#include <optional>
#include <string>

#include "core/value.hpp"

namespace tomobatch {

/// Applies one `--set KEY=VALUE` to a job as it was typed. The key is a dotted path, in which a stage goes by its
/// name or its place from 0: `sirt.min`, `pipeline.sirt.min` and `pipeline.2.min` all work.
void apply_override(Value& job, const std::string& assignment);

/// The same for any value. `origin` starts a message.
void set_key(Value& job, const std::string& key, Value value, const std::string& origin);
/// A value as it stands behind the = or in a table's cell.
Value parse_setting(const std::string& typed, const std::string& where);

/// Whether it starts with the name of a section or a stage, and a dot.
bool is_job_key(const std::string& key);
/// The key that a title was probably meant to be.
std::optional<std::string> key_resembling(const std::string& key);
/// Whether a table or a sweep may set it.
bool may_differ_by_item(const std::string& key);
constexpr const char* kWhatMayDiffer =
    "only input.axes and the keys of the geometry and the stages can differ between results, such as sirt.iterations";

/// The name of a pipeline's entry, whether that is `minus_log` or `sirt: {...}`.
std::string stage_name_of(const Value& entry);

}  // namespace tomobatch
