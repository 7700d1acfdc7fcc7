#pragma once

#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/extent.hpp"
#include "core/value.hpp"

namespace tomobatch {

enum class Type { integer, number, boolean, choice, text, size, file, number_or_file, custom };

/// One key of a job. Checking, defaults, help and the stored job all come from tables of these.
struct Parameter {
  std::string key;
  Type type;
  std::string help;
  std::string fallback;  // the default as it would be typed; empty if there is none
  bool required = false;
  double least = -std::numeric_limits<float>::max();
  double most = std::numeric_limits<float>::max();
  std::vector<std::string> choices;
  /// Above 1, the value is a list of at most this many; a single value is a list of one.
  std::size_t most_entries = 1;

  /// "a whole number from 1 to 10".
  std::string expectation() const;
};
using ParameterTable = std::vector<Parameter>;

/// As `least`, this means "above zero".
constexpr double kPositive = 1e-30;

/// Collects all that is wrong with a job, so that one run names every mistake.
class Mistakes {
 public:
  void add(const std::string& where, const std::string& field, const std::string& message);
  /// Throws JobError if there are any.
  void raise() const;

 private:
  std::vector<std::string> messages_;
};

/// Expands `~`, `$NAME` and `${NAME}`. Throws JobError for a variable that is not set.
std::string expand_path(const std::string& typed);

/// A map that has been checked against a table. Defaults are filled in, numbers are in one spelling, and files
/// have absolute paths.
class Settings {
 public:
  Settings() = default;
  /// `name` is what messages call the map, and `folder` is where its relative paths start.
  Settings(const Value& given, const ParameterTable& table, std::string name, const std::filesystem::path& folder,
           Mistakes& mistakes);

  bool has(std::string_view key) const { return values_.find(key) != nullptr; }
  const Value& value(std::string_view key) const;
  const std::string& text(std::string_view key) const { return value(key).text; }
  double number(std::string_view key) const { return optional_number(key).value(); }
  /// Nothing if the key is absent or names a file.
  std::optional<double> optional_number(std::string_view key) const;
  int integer(std::string_view key) const { return static_cast<int>(number(key)); }
  bool flag(std::string_view key) const { return text(key) == "true"; }
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  /// Nothing if the key is absent or holds a number.
  std::optional<std::filesystem::path> file(std::string_view key) const;

  const Value& values() const { return values_; }
  const ParameterTable& table() const { return *table_; }
  const std::string& name() const { return name_; }
  /// "job.yaml:12: sirt.min", to start a message with.
  std::string place(std::string_view key) const;

 private:
  Value values_ = Value::map();
  const ParameterTable* table_ = nullptr;
  std::string name_;
};

}  // namespace tomobatch
