#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace tomobatch {

/// A node of a job or a site profile, with the place where it was typed.
struct Value {
  enum class Kind { empty, scalar, list, map };

  Kind kind = Kind::empty;
  std::string text;
  std::vector<Value> children;
  std::string key;    // if the parent is a map
  std::string where;  // "job.yaml:12"

  static Value scalar(std::string text) { return {Kind::scalar, std::move(text)}; }
  static Value list(std::vector<Value> children) { return {Kind::list, "", std::move(children)}; }
  static Value map() { return {Kind::map}; }

  const Value* find(std::string_view name) const {
    const auto child = std::ranges::find(children, name, &Value::key);
    return kind == Kind::map && child != children.end() ? &*child : nullptr;
  }

  /// The child of that name, which is added if need be. Anything but a map is replaced by one.
  Value& operator[](std::string_view name) {
    if (kind != Kind::map) *this = {Kind::map, "", {}, key, where};
    const auto child = std::ranges::find(children, name, &Value::key);
    return child != children.end() ? *child : children.emplace_back(Value{.key = std::string(name), .where = where});
  }

  void set(std::string_view name, Value value) {
    value.key = name;
    (*this)[name] = std::move(value);
  }
};

}  // namespace tomobatch
