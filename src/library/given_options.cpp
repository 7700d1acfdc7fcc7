#include "library/given_options.hpp"

#include <fmt/format.h>

namespace tomobatch {
namespace {

constexpr const char* kCaller = "tomobatch";  // stands where a job's messages have its file and line
constexpr std::string_view kArray = "<array>";

Value to_value(const Option& option, bool names_file) {
  const auto scalar = [](std::string text) { return Value{Value::Kind::scalar, std::move(text), {}, "", kCaller}; };
  return std::visit(
      [&]<class T>(const T& given) {
        if constexpr (std::is_same_v<T, ConstTensor>) {
          return scalar(std::string(kArray));
        } else if constexpr (std::is_same_v<T, std::vector<double>>) {
          if (names_file) return scalar(std::string(kArray));
          Value list{.kind = Value::Kind::list, .where = kCaller};
          for (const double number : given) list.children.push_back(scalar(fmt::to_string(number)));
          return list;
        } else {
          return scalar(fmt::to_string(given));
        }
      },
      option);
}

Value to_value(const Options& options) {
  Value map{.kind = Value::Kind::map, .where = kCaller};
  for (const auto& [key, option] : options) {
    const std::size_t dot = key.find('.');
    Value& parent = dot == std::string::npos ? map : map[key.substr(0, dot)];
    parent.set(key.substr(dot + 1), to_value(option, key == "vectors"));
  }
  return map;
}

}  // namespace

GivenOptions::GivenOptions(const Options& options, const ParameterTable& table, const std::string& name,
                           Mistakes& mistakes)
    : options_(options) {
  const auto as_file = [&](const Value& typed, const std::string& field) {
    const Option& option = options.at(typed.key);
    if (typed.text != kArray || std::holds_alternative<std::string>(option))
      throw JobError(fmt::format("expected {}, but found '{}'",
                                 expectation_with_arrays(*std::ranges::find(table, typed.key, &Parameter::key)),
                                 typed.text));
    return std::optional("/" + field);
  };
  settings_ = Settings(to_value(options), table, name, {}, mistakes, {}, as_file);
}

const ConstTensor* GivenOptions::tensor(std::string_view key) const {
  const auto option = options_.find(std::string(key));
  return option == options_.end() ? nullptr : std::get_if<ConstTensor>(&option->second);
}

std::string expectation_with_arrays(const Parameter& parameter) {
  constexpr std::string_view kFile = "a file";
  std::string text = parameter.expectation();
  if (parameter.most_entries > 1) text += ", or a list";
  return parameter.names_file() ? text.replace(text.find(kFile), kFile.size(), "an array") : text;
}

}  // namespace tomobatch
