#include "job/sweep.hpp"

#include <fmt/format.h>

#include <set>

#include "core/text.hpp"
#include "files/file.hpp"
#include "io/fingerprint.hpp"
#include "job/overrides.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostLabelBytes = 40;
constexpr std::size_t kMostNameBytes = 220;  // of 255, with room for the name of a preview

std::string text_of(const Value& value) {
  if (value.kind == Value::Kind::empty) return "null";
  if (value.kind == Value::Kind::scalar) return value.text;
  const bool is_map = value.kind == Value::Kind::map;
  std::vector<std::string> parts;
  parts.reserve(value.children.size());
  for (const Value& child : value.children) parts.push_back((is_map ? child.key + ": " : "") + text_of(child));
  return is_map ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

/// Where letters are lost a hash follows, so that no two values share a name, whichever are added later.
std::string label_of(const Value& value, const std::string& text) {
  std::string plain = text;
  const auto is_unsafe = [](unsigned char letter) {
    return letter > 127 || (std::isalnum(letter) == 0 && std::string_view("._+-").find(letter) == std::string::npos);
  };
  std::ranges::replace_if(plain, is_unsafe, ' ');
  std::string label = join(split(plain, " "), "_");
  const bool lists_numbers =
      value.kind == Value::Kind::list &&
      std::ranges::all_of(value.children, [](const Value& child) { return parse_number(child.text).has_value(); });
  if ((label == text || lists_numbers) && label.size() <= kMostLabelBytes) return label;
  return label.substr(label.size() - std::min(label.size(), kMostLabelBytes - 7)) + "-" + hash_of(text).substr(0, 6);
}

}  // namespace

Sweep::Sweep(const Value& given, Mistakes& mistakes) : where_(given.where) {
  if (given.kind == Value::Kind::list || given.kind == Value::Kind::scalar) {
    mistakes.add(where_, "sweep", "expected keys with their values, such as 'sirt.iterations: [10, 100]'");
    return;
  }
  for (const Value& child : given.children) add(child.key, child, mistakes);
  std::ranges::sort(axes_, {}, &Axis::key);
  std::size_t longest = 0;
  for (const Axis& axis : axes_) {
    const auto bytes = [](const Choice& choice) { return choice.label.size(); };
    longest += axis.key.size() + 2 + bytes(*std::ranges::max_element(axis.choices, {}, bytes));
  }
  if (longest > kMostNameBytes)
    mistakes.add(where_, "sweep", "its keys and values are too long for a file's name. Move those with one value out");
}

void Sweep::add(const std::string& key, const Value& given, Mistakes& mistakes) {
  if (given.kind == Value::Kind::map) {
    for (const Value& child : given.children) add(key + "." + child.key, child, mistakes);
    return;
  }
  const std::string field = "sweep." + key;
  const bool is_known = std::erase_if(axes_, [&](const Axis& axis) { return axis.key == key; }) > 0;
  const bool is_override = given.where.starts_with("--set");
  if (is_known && !is_override) return mistakes.add(given.where, field, "stands twice. Keep one");
  if (given.kind == Value::Kind::empty && is_override) return;
  if (!may_differ_by_item(key) || key.find('/') != std::string::npos)
    return mistakes.add(given.where, field, kWhatMayDiffer);
  const bool lacks_brackets = given.kind == Value::Kind::scalar && given.text.find(',') != std::string::npos;
  if (lacks_brackets || (given.kind != Value::Kind::scalar && given.children.empty()))
    return mistakes.add(given.where, field, "expected a list of values in brackets, such as [10, 100]");
  Axis& axis = axes_.emplace_back(Axis{key});
  std::set<std::string> labels;
  for (const Value& value : given.kind == Value::Kind::list ? given.children : std::vector{given}) {
    const std::string text = text_of(value);
    axis.choices.push_back({value, text, label_of(value, text)});
    if (!labels.insert(axis.choices.back().label).second)
      mistakes.add(value.where, field, fmt::format("lists {} twice. Keep one", text));
  }
}

double Sweep::combinations() const {
  double count = 1;
  for (const Axis& axis : axes_) count *= static_cast<double>(axis.choices.size());
  return count;
}

std::vector<const Sweep::Choice*> Sweep::choices_of(Index combination) const {
  std::vector<const Choice*> chosen(axes_.size());
  for (std::size_t axis = axes_.size(); axis-- > 0; combination /= std::ssize(axes_[axis].choices))
    chosen[axis] = &axes_[axis].choices[combination % std::ssize(axes_[axis].choices)];
  return chosen;
}

std::string Sweep::name_of(Index combination) const {
  std::vector<std::string> parts;
  for (const Choice* choice : choices_of(combination)) parts.push_back(axes_[parts.size()].key + "=" + choice->label);
  return join(parts, ",");
}

std::vector<std::pair<std::string, std::string>> Sweep::values_of(Index combination) const {
  std::vector<std::pair<std::string, std::string>> values;
  for (const Choice* choice : choices_of(combination)) values.emplace_back(axes_[values.size()].key, choice->text);
  return values;
}

void Sweep::apply(Index combination, Value& job) const {
  auto axis = axes_.begin();
  for (const Choice* choice : choices_of(combination)) set_key(job, axis++->key, choice->value, where_ + ": sweep");
}

}  // namespace tomobatch
