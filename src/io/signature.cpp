#include "io/signature.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "files/byte_source.hpp"
#include "io/fingerprint.hpp"
#include "io/inflate.hpp"

namespace tomobatch {
namespace {

constexpr std::string_view kSignatureStart = "tomobatch item ";
constexpr std::size_t kHashLetters = 16;

}  // namespace

std::string Signature::folder_of(const fs::path& directory, const fs::path& file) {
  return hash_of(file.parent_path().lexically_relative(directory).string());
}

std::optional<Signature> Signature::in(const fs::path& path) {
  constexpr std::size_t kSearchedBytes = 1024;
  if (std::error_code ignored; !fs::is_regular_file(fs::symlink_status(path, ignored))) return std::nullopt;
  std::string start(kSearchedBytes + 4 * kHashLetters, '\0');
  try {
    open_bytes(path)->read_some(0, std::as_writable_bytes(std::span(start).first(kSearchedBytes)));
  } catch (const ItemError&) {
    return std::nullopt;
  }
  const std::size_t at = start.find(kSignatureStart);
  if (at == std::string::npos) return std::nullopt;
  const auto part = [&](int place) {
    return start.substr(at + kSignatureStart.size() + place * kHashLetters, kHashLetters);
  };
  return Signature{part(0), part(1), part(2), part(3)};
}

std::string Signature::text() const {
  return fmt::format("{0}{2:0>{1}}{3:0>{1}}{4:0>{1}}{5:0>{1}}", kSignatureStart, kHashLetters, input, folder, result,
                     recipe);
}

}  // namespace tomobatch
