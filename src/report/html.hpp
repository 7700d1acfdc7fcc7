#pragma once

#include <string>

namespace tomobatch {

/// Anything as plain text in HTML, also within an attribute's quotes.
std::string html_text(std::string_view text);

/// A paragraph of plain text, of a class that page.css styles.
std::string html_paragraph(std::string_view kind, std::string_view text);

/// `content` is HTML, and `caption` plain text.
std::string html_figure(const std::string& content, const std::string& caption);

std::string base64_of(std::string_view bytes);

}  // namespace tomobatch
