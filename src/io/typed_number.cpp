#include "io/typed_number.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace tomobatch {
namespace {

/// With ASCII's minus, and a plain space for the marks that only ever group digits.
std::string with_plain_marks(std::string_view text) {
  using Swap = std::pair<std::string_view, char>;
  constexpr Swap kSwaps[] = {{"\u2212", '-'}, {"\u00A0", ' '}, {"\u202F", ' '}, {"\u2019", ' '}, {"'", ' '}};
  std::string plain;
  while (!text.empty()) {
    const Swap* swap = std::ranges::find_if(kSwaps, [&](const Swap& each) { return text.starts_with(each.first); });
    const bool is_kept = swap == std::end(kSwaps);
    plain += is_kept ? text[0] : swap->second;
    text.remove_prefix(is_kept ? 1 : swap->first.size());
  }
  return plain;
}

std::optional<std::string> read_with_marks(std::string text, char decimal, char grouping) {
  std::ranges::replace(text, ' ', grouping);
  const std::size_t start = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const std::size_t end = std::min(text.size(), text.find_first_of({decimal, 'e', 'E'}));
  if (text.find(grouping, end) != std::string::npos) return std::nullopt;
  if (text.find(grouping) != std::string::npos) {
    if (text[start] == '0' || text[start] == grouping) return std::nullopt;
    for (std::size_t at = start; at < end; ++at) {
      if ((text[at] == grouping) != ((end - at) % 4 == 0)) return std::nullopt;
    }
    std::erase(text, grouping);
  }
  std::ranges::replace(text, decimal, '.');
  return parse_number(text) ? std::optional(text) : std::nullopt;
}

}  // namespace

TypedNumber TypedNumber::of(std::string_view text) {
  const std::string plain = with_plain_marks(text);
  return {read_with_marks(plain, '.', ','), read_with_marks(plain, ',', '.')};
}

}  // namespace tomobatch
