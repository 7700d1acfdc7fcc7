#include "io/yaml.hpp"

#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <regex>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostYamlBytes = 16 << 20;
constexpr int kMostDepth = 32;
constexpr int kMostNodes = 300'000;
constexpr std::size_t kMostKeys = 1000;

/// Copies yaml-cpp's tree, refusing what the library lets pass.
class Converter {
 public:
  Converter(const std::string& text, std::string origin) : origin_(std::move(origin)) {
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines_.push_back(line);
  }

  [[noreturn]] void refuse(int line, std::string_view reason) const {
    throw JobError(fmt::format("{}: {}", place(line), reason));
  }

  /// Names the usual causes, which the library's own messages do not.
  [[noreturn]] void explain(const YAML::Exception& error) const {
    const int last = std::min<int>(error.mark.line, static_cast<int>(lines_.size()) - 1);
    for (int line = 0; line <= last; ++line) {
      const std::size_t indent = lines_[line].find_first_not_of(" \t");
      if (indent != std::string::npos && lines_[line].find('\t') < indent)
        refuse(line, "this line is indented with a tab. Use spaces");
      if (has_open_quote(line)) refuse(line, "a quote opens here and is not closed on this line");
    }
    if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR) || error.msg == YAML::ErrorMsg::ALIAS_NOT_FOUND) {
      refuse(last,
             "a value that starts with * refers to an anchor, and there is none of this name. Put a pattern in quotes: "
             "\"*.nii\"");
    }
    if (last >= 0 && std::regex_search(lines_[last].substr(0, 1000), std::regex(R"(:\s+[^"'\s]*\{\w+\})")))
      refuse(last, "a template's braces need quotes here: \"{dir}/flats.tif\"");
    refuse(std::max(last, 0),
           fmt::format("this is not valid YAML: {}. Check the indentation, colons and brackets up to here", error.msg));
  }

  void refuse_second_document() const {
    bool has_content = false;
    bool ended = false;
    for (int line = 0; line < std::ssize(lines_); ++line) {
      const std::string_view text = trim(lines_[line]);
      if (text.empty() || text.starts_with('#') || text.starts_with('%')) continue;
      const bool is_marker = text == "---" || text == "...";
      if (ended && !is_marker) refuse(line, "a second document starts here. Keep one in a file");
      ended = is_marker && has_content;
      has_content = has_content || !is_marker;
    }
  }

  Value convert(const YAML::Node& node, int line, int depth) {
    if (depth > kMostDepth)
      refuse(line, fmt::format("this is nested more than {} deep, or an alias refers to itself", kMostDepth));
    if (++nodes_ > kMostNodes)
      refuse(line, fmt::format("with its aliases, the file has more than {} values", kMostNodes));
    Value value{.where = place(line)};
    if (node.IsScalar()) {
      // An unclosed quote swallows the rest of the file without any error.
      if (node.Tag() == "!" && node.Mark().line < std::ssize(lines_) && has_open_quote(node.Mark().line)) {
        refuse(node.Mark().line, "a quote opens here and is not closed on this line");
      }
      value.kind = Value::Kind::scalar;
      value.text = node.Scalar();
      const auto is_between = [&](const char* open, const char* close) {
        return value.text.starts_with(open) && value.text.ends_with(close);
      };
      if (node.Tag() != "!" && (is_between("“", "”") || is_between("‘", "’")))
        refuse(line, "these are a word processor's curly quotes. Use straight ones");
    } else if (node.IsSequence()) {
      value.kind = Value::Kind::list;
      for (const YAML::Node& child : node)
        value.children.push_back(convert(child, child.IsNull() ? line : child.Mark().line, depth + 1));
    } else if (node.IsMap()) {
      value.kind = Value::Kind::map;
      add_entries(value, node, depth);
    }
    return value;
  }

 private:
  std::string place(int line) const {
    return origin_.starts_with("--") ? origin_ : fmt::format("{}:{}", origin_, line + 1);
  }

  bool has_open_quote(int line) const {
    char open = 0;
    char before = ':';  // the last character that is not blank
    for (const char letter : lines_[line]) {
      if (open != 0) {
        if (letter == open && !(open == '"' && before == '\\')) open = 0;
      } else if (letter == '#') {
        break;
      } else if ((letter == '"' || letter == '\'') &&
                 std::string_view(":-[{,").find(before) != std::string_view::npos) {
        open = letter;
      }
      if (letter != ' ') before = letter;
    }
    return open != 0;
  }

  void add_entries(Value& map, const YAML::Node& node, int depth) {
    std::vector<Value> merged;
    for (const auto& entry : node) {
      const int line = entry.first.Mark().line;
      if (!entry.first.IsScalar()) refuse(line, "a key must be plain text");
      if (map.children.size() == kMostKeys) refuse(line, fmt::format("a map has more than {} keys", kMostKeys));
      const std::string key = convert(entry.first, line, depth).text;
      Value child = convert(entry.second, line, depth + 1);
      if (key == "<<") {
        merged = child.kind == Value::Kind::list ? child.children : std::vector{child};
      } else if (const Value* first = map.find(key)) {
        refuse(line, fmt::format("duplicate key '{}', which is also at {}. Keep one", key, first->where));
      } else {
        map.set(key, std::move(child));
      }
    }
    for (const Value& source : merged) {
      if (source.kind != Value::Kind::map) throw JobError(source.where + ": '<<' merges maps, and this is none");
      for (const Value& child : source.children) {
        if (map.find(child.key) == nullptr) map.children.push_back(child);
      }
    }
  }

  std::string origin_;
  std::vector<std::string> lines_;
  int nodes_ = 0;
};

/// Text that is pasted from a page brings its fences, and no-break spaces where YAML needs plain ones.
std::string without_page_marks(const std::string& text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  std::string plain;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line); plain += line + '\n') {
    if (line.starts_with("```")) line.clear();
    for (std::size_t at = line.find(kNoBreakSpace); at != std::string::npos; at = line.find(kNoBreakSpace, at + 1)) {
      const bool is_layout = at == 0 || at + kNoBreakSpace.size() == line.size() ||
                             std::string_view(" :-,").find(line[at - 1]) != std::string_view::npos;
      if (is_layout) line.replace(at, kNoBreakSpace.size(), " ");
    }
  }
  return plain;
}

void emit(YAML::Emitter& out, const Value& value) {
  if (value.kind == Value::Kind::scalar) {
    out << value.text;
  } else if (value.kind == Value::Kind::list) {
    const bool flat =
        std::ranges::all_of(value.children, [](const Value& child) { return child.kind == Value::Kind::scalar; });
    out << (flat ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Value& child : value.children) emit(out, child);
    out << YAML::EndSeq;
  } else {
    out << YAML::BeginMap;
    for (const Value& child : value.children) emit(out << YAML::Key << child.key << YAML::Value, child);
    out << YAML::EndMap;
  }
}

}  // namespace

Value parse_yaml(const std::string& text, const std::string& origin) {
  Converter converter(text, origin);
  converter.refuse_second_document();
  try {
    return converter.convert(YAML::Load(text), 0, 0);
  } catch (const YAML::DeepRecursion& error) {
    converter.refuse(error.mark.line, fmt::format("this is nested more than {} deep", kMostDepth));
  } catch (const YAML::Exception& error) {
    converter.explain(error);
  }
}

Value load_yaml(const fs::path& path) {
  try {
    return parse_yaml(without_page_marks(read_text(path, kMostYamlBytes)), path.string());
  } catch (const ItemError& error) {
    throw JobError(error.what());
  }
}

std::string to_yaml(const Value& value) {
  YAML::Emitter out;
  emit(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace tomobatch
