#include "core/parameters.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <regex>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

bool has_decimal_comma(std::string text) {
  std::ranges::replace(text, ',', '.');
  return parse_number(text).has_value();
}

[[noreturn]] void reject(const Parameter& parameter, const Value& value) {
  if (value.kind != Value::Kind::scalar) {
    const char* found = value.kind == Value::Kind::list  ? "a list"
                        : value.kind == Value::Kind::map ? "a map"
                                                         : "nothing";
    throw JobError(fmt::format("expected {}, but found {}", parameter.expectation(), found));
  }
  const bool comma = !parse_number(value.text) && has_decimal_comma(value.text);
  throw JobError(
      fmt::format("expected {}, but found '{}'{}", parameter.expectation(), value.text,
                  comma ? ". Write a decimal point in place of a decimal comma, and no separators of thousands" : ""));
}

/// With `may_be_pattern`, one with wildcards need not exist.
std::string existing_file(const std::string& typed, const std::filesystem::path& folder, bool may_be_pattern) {
  const FileName name = FileName::of(expand_path(typed), folder);
  const std::filesystem::path path = folder / name.file;
  std::error_code error;
  if (std::filesystem::is_regular_file(path, error) || (may_be_pattern && has_wildcard(name.file.string())))
    return path.string() + name.suffix();
  if (error == std::errc::permission_denied)
    throw JobError(fmt::format("{} cannot be reached: {}", path.string(), error.message()));
  throw JobError(fmt::format("there is no file {}. Relative paths start at the job file's folder", path.string()));
}

using FindOwn = std::function<std::optional<std::string>(const Value& typed)>;

/// The one spelling of a single value. Throws JobError.
std::string canonical(const Parameter& parameter, const Value& value, const std::filesystem::path& folder,
                      const FindOwn& find_own) {
  if (value.kind != Value::Kind::scalar || value.text.empty()) reject(parameter, value);
  const auto file = [&] {
    const std::optional<std::string> own = find_own(value);
    return own ? *own : existing_file(value.text, folder, parameter.type == Type::frames);
  };
  std::string lower = to_lower(trim(value.text));
  const std::optional<double> number = parse_number(lower);
  if (std::ranges::count(parameter.choices, lower) != 0) return lower;
  switch (parameter.type) {
    case Type::frames:
      if (std::error_code ignored; !has_decimal_comma(lower) || is_regular_file(folder / value.text, ignored))
        return file();
      [[fallthrough]];
    case Type::number_or_file:
      if (!has_decimal_comma(lower)) return file();
      [[fallthrough]];
    case Type::integer:
    case Type::number:
      if (number && std::abs(*number) > std::numeric_limits<float>::max())
        throw JobError(fmt::format("{} is beyond the range of float32", value.text));
      if (!number || *number < parameter.least || *number > parameter.most) reject(parameter, value);
      if (parameter.type == Type::integer && *number != std::floor(*number)) reject(parameter, value);
      return fmt::to_string(*number);
    case Type::boolean:
      if (lower == "true" || lower == "yes" || lower == "on") return "true";
      if (lower == "false" || lower == "no" || lower == "off") return "false";
      reject(parameter, value);
    case Type::choice:
      throw JobError(fmt::format("'{}' is not a choice. {}", value.text, suggest(lower, parameter.choices)));
    case Type::size:
      if (!parse_bytes(lower)) reject(parameter, value);
      return value.text;
    case Type::file:
      return file();
    default:
      return value.text;
  }
}

Value checked(const Parameter& parameter, Value value, const std::filesystem::path& folder, const FindOwn& find_own) {
  if (parameter.type == Type::custom) return value;
  if (parameter.most_entries == 1) {
    value.text = canonical(parameter, value, folder, find_own);
    return value;
  }
  if (value.kind != Value::Kind::list) value = {Value::Kind::list, "", {value}, value.key, value.where};
  if (value.children.empty() || value.children.size() > parameter.most_entries) {
    throw JobError(fmt::format("expected 1 to {} values, but found {}", parameter.most_entries, value.children.size()));
  }
  for (Value& child : value.children) {
    child.text = canonical(parameter, child, folder, find_own);
    if (value.children.size() > 1 && parameter.type != Type::text && parameter.type != Type::choice &&
        !parse_number(child.text))
      throw JobError(fmt::format("a list takes numbers only, and '{}' is none", child.text));
  }
  return value;
}

std::string range_of(const Parameter& parameter) {
  const bool has_least = parameter.least > -std::numeric_limits<float>::max();
  const bool has_most = parameter.most < std::numeric_limits<float>::max();
  if (parameter.least == kPositive) return has_most ? fmt::format(" above 0 and up to {}", parameter.most) : " above 0";
  if (has_least && has_most) return fmt::format(" from {} to {}", parameter.least, parameter.most);
  return has_least ? fmt::format(" of at least {}", parameter.least) : "";
}

}  // namespace

std::string Parameter::expectation() const {
  const std::string words = choices.empty() ? "" : " or " + join(choices, " or ");
  switch (type) {
    case Type::integer:
      return "a whole number" + range_of(*this) + words;
    case Type::number:
      return "a number" + range_of(*this) + words;
    case Type::boolean:
      return "true or false";
    case Type::choice:
      return join(choices, " or ");
    case Type::size:
      return "a size such as 8GiB";
    case Type::file:
      return (takes_saved ? "a saved name or a file" : "a file") + words;
    case Type::frames:
      return "a file, a pattern for a series, or a number";
    case Type::number_or_file:
      return "a number or a file";
    default:
      return "text";
  }
}

void Mistakes::add(const std::string& where, const std::string& field, const std::string& message) {
  messages_.push_back(fmt::format("{}: {}: {}", where, field, message));
}

void Mistakes::add(const Settings& settings, std::string_view key, const std::string& message) {
  messages_.push_back(settings.place(key) + ": " + message);
}

void Mistakes::add_unknown_keys(const Value& map, const std::vector<std::string>& known) {
  for (const Value& child : map.children) {
    if (std::ranges::count(known, child.key) == 0)
      add(child.where, child.key, "unknown key. " + suggest(child.key, known));
  }
}

void Mistakes::add_of_item(const std::string& message) {
  constexpr std::size_t kMostMessages = 20;
  if (std::ranges::count(messages_, message) == 0) messages_.push_back(message);
  if (messages_.size() == kMostMessages) raise();
}

void Mistakes::raise() const {
  if (messages_.size() == 1) throw JobError(messages_[0]);
  if (!messages_.empty()) throw JobError(fmt::format("{} mistakes:\n  {}", messages_.size(), join(messages_, "\n  ")));
}

std::string expand_path(const std::string& typed) {
  static const std::regex variable(R"(^~(?=/|$)|\$\{(\w{1,256})\}|\$([A-Za-z_]\w{0,255}))");
  std::string expanded;
  std::size_t done = 0;
  for (std::sregex_iterator match(typed.begin(), typed.end(), variable), end; match != end; ++match) {
    const std::string name = match->str() == "~" ? "HOME" : match->str(1) + match->str(2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr)
      throw JobError(fmt::format("'{}' needs the environment variable {}, which is not set", typed, name));
    expanded += match->prefix().str() + value;
    done = match->position() + match->length();
  }
  return expanded + typed.substr(done);
}

Settings::Settings(const Value& given, const ParameterTable& table, std::string name,
                   const std::filesystem::path& folder, Mistakes& mistakes, const std::vector<std::string>& saved,
                   const OwnFile& own_file)
    : table_(&table), name_(std::move(name)) {
  values_.where = given.where;
  std::vector<std::string> keys;
  for (const Parameter& parameter : table) keys.push_back(parameter.key);
  if (given.kind == Value::Kind::scalar || given.kind == Value::Kind::list) {
    mistakes.add(given.where, name_,
                 "expected 'key: value' pairs, with a space after each colon. The keys are: " + join(keys, ", "));
    return;
  }
  for (const Value& child : given.children) {
    if (std::ranges::count(keys, child.key) != 0) continue;
    // In braces, YAML reads "a: 1,5" as "a: 1" and a key "5".
    const bool split_number = child.kind == Value::Kind::empty && parse_number(child.key);
    mistakes.add(child.where, name_,
                 split_number ? fmt::format("a decimal comma cuts off '{}'. Write a decimal point", child.key)
                              : fmt::format("unknown key '{}'. {}", child.key, suggest(child.key, keys)));
  }
  for (const Parameter& parameter : table) {
    const Value* value = given.find(parameter.key);
    const std::string field = name_ + "." + parameter.key;
    const FindOwn find_own = [&](const Value& typed) { return own_file ? own_file(typed, field) : std::nullopt; };
    if (value != nullptr && value->kind != Value::Kind::empty) {
      try {
        typed_.insert(parameter.key);
        const bool is_saved = parameter.takes_saved && std::ranges::count(saved, value->text) != 0;
        values_.set(parameter.key, is_saved ? *value : checked(parameter, *value, folder, find_own));
      } catch (const JobError& error) {
        const std::string names =
            saved.empty() ? ". Nothing is saved before this stage" : ". Saved so far: " + join(saved, ", ");
        mistakes.add(value->where, field,
                     error.what() + (parameter.takes_saved && !has_decimal_comma(value->text) ? names : ""));
      }
    } else if (parameter.required) {
      mistakes.add(given.where, field, "is missing. Add it: " + parameter.help);
    } else if (!parameter.fallback.empty()) {
      values_.set(parameter.key,
                  checked(parameter, {.kind = Value::Kind::scalar, .text = parameter.fallback, .where = given.where},
                          folder, find_own));
    }
  }
}

const Value& Settings::value(std::string_view key) const {
  const Value* found = values_.find(key);
  if (found == nullptr) throw std::logic_error(fmt::format("{}.{} has no value", name_, key));
  return *found;
}

const std::string& Settings::text(std::string_view key) const {
  const Value& found = value(key);
  return found.children.empty() ? found.text : found.children[0].text;
}

std::optional<double> Settings::optional_number(std::string_view key) const {
  return has(key) ? parse_number(text(key)) : std::nullopt;
}

std::vector<std::string> Settings::texts(std::string_view key) const {
  std::vector<std::string> all;
  if (!has(key)) return all;
  for (const Value& child : value(key).children) all.push_back(child.text);
  return all;
}

std::vector<double> Settings::numbers(std::string_view key) const {
  std::vector<double> all;
  for (const std::string& each : texts(key)) all.push_back(parse_number(each).value());
  return all;
}

std::optional<std::filesystem::path> Settings::file(std::string_view key) const {
  if (!has(key) || !text(key).starts_with('/')) return std::nullopt;
  return text(key);
}

std::string Settings::place(std::string_view key) const {
  return fmt::format("{}: {}.{}", has(key) ? value(key).where : values_.where, name_, key);
}

}  // namespace tomobatch
