#include "job/overrides.hpp"

#include <fmt/format.h>

#include <span>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/yaml.hpp"
#include "job/job.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

Value& find_stage(Value& pipeline, const std::string& name, const std::string& origin) {
  std::vector<Value*> found;
  for (std::size_t place = 0; place < pipeline.children.size(); ++place) {
    Value& entry = pipeline.children[place];
    if (name == std::to_string(place) || name == stage_name_of(entry)) found.push_back(&entry);
  }
  if (found.empty()) throw JobError(fmt::format("{}: the pipeline has no stage '{}'", origin, name));
  if (found.size() > 1)
    throw JobError(
        fmt::format("{}: the pipeline has '{}' more than once. Name its place from 0: pipeline.0.KEY", origin, name));
  return *found[0];
}

std::vector<std::string> parts_of(const std::string& key) { return split(key, ".[] "); }

bool is_stage(const std::string& name) { return std::ranges::count(stage_types(), name, &StageType::name) != 0; }

std::vector<std::string> key_starts() {
  std::vector<std::string> names{"input", "geometry", "pipeline", "output", "resources", "sweep"};
  for (const StageType& type : stage_types()) names.push_back(type.name);
  return names;
}

void place_at(Value& value, const std::string& where) {
  value.where = where;
  for (Value& child : value.children) place_at(child, where);
}

}  // namespace

std::string stage_name_of(const Value& entry) {
  return entry.kind == Value::Kind::map && !entry.children.empty() ? entry.children[0].key : entry.text;
}

bool is_job_key(const std::string& key) {
  const std::size_t dot = key.find('.');
  return dot != std::string::npos && std::ranges::count(key_starts(), key.substr(0, dot)) != 0;
}

std::optional<std::string> key_resembling(const std::string& key) {
  const auto letters = [](const std::string& text) { return join(split(text, "._-:"), ""); };
  const std::size_t dot = std::min(key.find('.'), key.size());
  std::vector<Section> owners = job_sections();
  for (const StageType& type : stage_types()) owners.push_back({type.name, type.parameters});
  for (const auto& [name, parameters] : owners) {
    for (const Parameter& parameter : parameters) {
      const std::string meant = name + "." + parameter.key;
      const bool is_mistyped =
          key.substr(dot) == "." + parameter.key && suggest(key.substr(0, dot), {name}).ends_with('?');
      if (may_differ_by_item(meant) && (is_mistyped || letters(key) == letters(meant))) return meant;
    }
  }
  return std::nullopt;
}

bool may_differ_by_item(const std::string& key) {
  const std::vector<std::string> parts = parts_of(key);
  return key == "input.axes" ||
         (parts.size() > 1 && (parts[0] == "geometry" || parts[0] == "pipeline" || is_stage(parts[0])));
}

Value parse_setting(const std::string& typed, const std::string& where) {
  // Only brackets and quotes make it YAML, so that a path with *, # or a colon stays as it was typed.
  const std::string text(trim(typed));
  const bool starts_with_template = text.starts_with('{') && has_template(text) && text.find('}') < text.find(':');
  const bool is_yaml = text.empty() || text == "null" || (text.find_first_of("[{\"'") == 0 && !starts_with_template);
  Value value = is_yaml ? parse_yaml(text, where) : Value::scalar(text);
  place_at(value, where);
  return value;
}

void apply_override(Value& job, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string key = assignment.substr(0, equals);
  const std::string origin = "--set " + key;
  if (equals == std::string::npos || parts_of(key).empty())
    throw JobError(origin + ": expected KEY=VALUE, such as sirt.iterations=50");
  set_key(job, key, parse_setting(assignment.substr(equals + 1), origin), origin);
}

void set_key(Value& job, const std::string& key, Value value, const std::string& origin) {
  std::vector<std::string> keys = parts_of(key);
  if (is_stage(keys[0])) keys.insert(keys.begin(), "pipeline");

  Value* node = &job;
  std::span<const std::string> rest(keys);
  if (keys[0] == "pipeline" && keys.size() > 1) {
    Value& entry = find_stage(job["pipeline"], keys[1], origin);
    const std::string name = stage_name_of(entry);
    node = &entry[name];
    rest = rest.subspan(keys.size() > 2 && keys[2] == name ? 3 : 2);
  }
  for (const std::string& part : rest) node = &(*node)[part];
  const bool has_value = value.kind != Value::Kind::empty;
  value.key = node->key;
  *node = std::move(value);
  // A file of angles takes the place of a span that was typed elsewhere.
  if (has_value && keys == std::vector<std::string>{"geometry", "angles", "file"}) {
    std::erase_if(job["geometry"]["angles"].children, [where = node->where](const Value& other) {
      return other.where != where && (other.key == "start" || other.key == "stop" || other.key == "include_stop");
    });
  }
}

}  // namespace tomobatch
