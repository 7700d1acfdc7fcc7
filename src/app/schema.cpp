#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "app/commands.hpp"
#include "core/text.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

using Json = nlohmann::ordered_json;

Json any_of(Json choices) { return choices.size() == 1 ? choices[0] : Json{{"anyOf", std::move(choices)}}; }
Json of_type(const char* type) { return {{"type", type}}; }

Json number_schema(const Parameter& parameter) {
  Json schema = of_type(parameter.type == Type::integer ? "integer" : "number");
  if (parameter.least == kPositive) {
    schema["exclusiveMinimum"] = 0;
  } else if (parameter.least > -FLT_MAX) {
    schema["minimum"] = parameter.least;
  }
  if (parameter.most < FLT_MAX) schema["maximum"] = parameter.most;
  return schema;
}

Json map_schema(const ParameterTable& table);

Json value_schema(const Parameter& parameter) {
  if (parameter.type == Type::custom)
    return any_of({map_schema(section_table("geometry.angles")), {{"type", "array"}, {"items", of_type("number")}}});
  Json choices = Json::array();
  if (parameter.type == Type::integer || parameter.type == Type::number || parameter.type == Type::number_or_file ||
      parameter.type == Type::frames) {
    choices.push_back(number_schema(parameter));
    // YAML 1.1 takes 1e5 for text.
    choices.push_back({{"type", "string"}, {"pattern", "^[-+]?[0-9.]+[eE][-+]?[0-9]+$"}});
  }
  if (parameter.type == Type::boolean) choices.push_back(of_type("boolean"));
  if (parameter.type == Type::text || parameter.type == Type::size) choices.push_back(of_type("number"));
  if (parameter.type == Type::text || parameter.type == Type::size || parameter.names_file())
    choices.push_back(of_type("string"));
  if (!parameter.choices.empty()) choices.push_back({{"enum", parameter.choices}});
  if (parameter.most_entries > 1)
    choices.push_back(
        {{"type", "array"}, {"items", any_of(choices)}, {"minItems", 1}, {"maxItems", parameter.most_entries}});
  return any_of(choices);
}

Json map_schema(const ParameterTable& table) {
  Json schema{{"type", {"object", "null"}}, {"properties", Json::object()}, {"additionalProperties", false}};
  for (const Parameter& parameter : table) {
    Json& own = schema["properties"][parameter.key] = value_schema(parameter);
    own["description"] = parameter.help + (parameter.fallback.empty() ? "" : ". Default: " + parameter.fallback);
    if (parameter.required) schema["required"].push_back(parameter.key);
  }
  if (schema.contains("required")) schema["type"] = "object";
  return schema;
}

/// A stage is its name, or a map from that to its parameters. A sweep or a table may bring any of those.
Json stage_schema() {
  Json names = Json::array();
  Json map{{"type", "object"}, {"minProperties", 1}, {"maxProperties", 1}, {"additionalProperties", false}};
  for (const StageType& type : stage_types()) {
    Json& own = map["properties"][type.name] = map_schema(type.parameters);
    own["description"] = type.summary;
    own["type"] = {"object", "null"};
    own.erase("required");
    names.push_back(type.name);
  }
  return any_of({{{"enum", names}}, map});
}

/// What a stage must have in a job with neither.
Json required_keys_schema() {
  Json schema;
  for (const StageType& type : stage_types()) {
    const Json own = map_schema(type.parameters);
    if (!own.contains("required")) continue;
    schema["not"]["enum"].push_back(type.name);
    schema["properties"][type.name] = {{"type", "object"}, {"required", own["required"]}};
  }
  return schema;
}

}  // namespace

void print_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A tomobatch job"},
              {"type", "object"},
              {"required", {"input", "output"}},
              {"additionalProperties", false}};
  for (const Section& section : job_sections()) {
    if (section.name.find('.') == std::string::npos)
      schema["properties"][section.name] = map_schema(section.parameters);
  }
  schema["properties"]["pipeline"] = {{"type", {"array", "null"}}, {"items", stage_schema()}};
  schema["properties"]["sweep"] = {
      {"type", {"object", "null"}},
      {"description", "Keys as for --set, each with a list of values; every item gets every combination"}};
  schema["if"]["anyOf"][0]["required"].push_back("sweep");
  schema["if"]["anyOf"][1]["properties"]["input"]["required"].push_back("table");
  schema["else"]["properties"]["pipeline"]["items"] = required_keys_schema();
  fmt::print("{}\n", schema.dump(1));
}

}  // namespace tomobatch
