#pragma once

#include "core/parameters.hpp"

namespace tomobatch {

/// Keys with several values each, of which every item gets every combination.
class Sweep {
 public:
  Sweep() = default;
  Sweep(const Value& given, Mistakes& mistakes);

  bool empty() const { return axes_.empty(); }
  /// It may be far more than any job can have.
  double combinations() const;
  const std::string& where() const { return where_; }

  // Of one combination:
  /// KEY=VALUE,KEY=VALUE, as a file's name.
  std::string name_of(Index combination) const;
  /// Each key with its value as typed.
  std::vector<std::pair<std::string, std::string>> values_of(Index combination) const;
  void apply(Index combination, Value& job) const;

 private:
  struct Choice {
    Value value;
    std::string text;
    std::string label;  // safe in a name
  };
  struct Axis {
    std::string key;
    std::vector<Choice> choices;
  };

  void add(const std::string& key, const Value& given, Mistakes& mistakes);
  std::vector<const Choice*> choices_of(Index combination) const;

  std::vector<Axis> axes_;  // sorted by key
  std::string where_;
};

}  // namespace tomobatch
