#include "report/html.hpp"

#include <fmt/format.h>

#include <cereal/external/base64.hpp>

#include "io/csv.hpp"

namespace tomobatch {

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char letter : as_utf8(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

std::string html_paragraph(std::string_view kind, std::string_view text) {
  return fmt::format("<p class=\"{}\">{}</p>\n", kind, html_text(text));
}

std::string html_figure(const std::string& content, const std::string& caption) {
  return fmt::format("<figure>{}<figcaption>{}</figcaption></figure>", content, html_text(caption));
}

std::string base64_of(std::string_view bytes) {
  return cereal::base64::encode(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace tomobatch
