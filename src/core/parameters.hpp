#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/extent.hpp"
#include "core/value.hpp"

namespace tomobatch {

/// `frames` are a file, a pattern for several, or one level for all pixels.
enum class Type { integer, number, boolean, choice, text, size, file, frames, number_or_file, custom };

/// One key of a job. Checking, defaults, help and the stored job all come from tables of these.
struct Parameter {
  std::string key;
  Type type;
  std::string help;
  std::string fallback;  // the default as it would be typed; empty if there is none
  bool required = false;
  double least = -std::numeric_limits<float>::max();
  double most = std::numeric_limits<float>::max();
  std::vector<std::string> choices;  // of Type::choice, or words that may stand in place of a number or a file
  /// Above 1, the value is a list of at most this many; a single value is a list of one.
  std::size_t most_entries = 1;
  bool takes_saved = false;

  bool names_file() const { return type == Type::file || type == Type::frames || type == Type::number_or_file; }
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
  void add(const class Settings& settings, std::string_view key, const std::string& message);
  void add_unknown_keys(const Value& map, const std::vector<std::string>& known);
  /// Records what `action` throws, and goes on.
  template <class Action>
  void attempt(const std::string& where, const std::string& field, Action action) {
    try {
      action();
    } catch (const JobError& error) {
      add(where, field, error.what());
    }
  }
  /// Once, and only the first few, since many items may have the same or one each.
  void add_of_item(const std::string& message);
  /// Throws JobError if there are any.
  void raise() const;

 private:
  std::vector<std::string> messages_;
};

/// Expands `~`, `$NAME` and `${NAME}`. Throws JobError for a variable that is not set.
std::string expand_path(const std::string& typed);

/// The absolute path of a file that only some items read, which need not exist; nothing for any other.
using OwnFile = std::function<std::optional<std::string>(const Value& typed, const std::string& field)>;

/// A map that has been checked against a table. Defaults are filled in, numbers are in one spelling, and files
/// have absolute paths.
class Settings {
 public:
  Settings() = default;
  /// `name` is what messages call the map, and `folder` is where its relative paths start. The `saved` names may
  /// stand in place of a file where a parameter `takes_saved`.
  Settings(const Value& given, const ParameterTable& table, std::string name, const std::filesystem::path& folder,
           Mistakes& mistakes, const std::vector<std::string>& saved = {}, const OwnFile& own_file = {});

  bool has(std::string_view key) const { return values_.find(key) != nullptr; }
  const Value& value(std::string_view key) const;
  /// False for a default.
  bool was_typed(std::string_view key) const { return typed_.contains(key); }
  /// Of a list, the first.
  const std::string& text(std::string_view key) const;
  double number(std::string_view key) const { return optional_number(key).value(); }
  /// Nothing if the key is absent or names a file.
  std::optional<double> optional_number(std::string_view key) const;
  int integer(std::string_view key) const { return static_cast<int>(number(key)); }
  bool flag(std::string_view key) const { return text(key) == "true"; }
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  /// Nothing if the key is absent, or holds a number or a word.
  std::optional<std::filesystem::path> file(std::string_view key) const;

  const Value& values() const { return values_; }
  const ParameterTable& table() const { return *table_; }
  const Parameter& parameter(std::string_view key) const { return *std::ranges::find(*table_, key, &Parameter::key); }
  const std::string& name() const { return name_; }
  /// "job.yaml:12: sirt.min", to start a message with.
  std::string place(std::string_view key) const;

 private:
  Value values_ = Value::map();
  const ParameterTable* table_ = nullptr;
  std::string name_;
  std::set<std::string, std::less<>> typed_;
};

}  // namespace tomobatch
