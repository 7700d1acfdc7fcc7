#pragma once

#include <vector>

#include "core/extent.hpp"
#include "files/file.hpp"

namespace tomobatch {

/// Eight bits a channel, from the top line down.
struct Picture {
  Index width = 0;
  Index height = 0;
  Index channels = 1;  // 1, 3 or 4
  std::vector<std::uint8_t> values = std::vector<std::uint8_t>(width * height * channels);

  std::uint8_t* at(Index x, Index y) { return &values[(y * width + x) * channels]; }
  const std::uint8_t* at(Index x, Index y) const { return &values[(y * width + x) * channels]; }
};

std::string encode_png(const Picture& picture);
/// Adds a text chunk that vouches for these very bytes and their owner.
std::string signed_png(std::string bytes, const std::string& owner);
bool is_signed_png(const std::string& bytes, const std::string& owner);
/// Whether it starts as all that encode_png makes do.
bool looks_encoded_here(const std::string& bytes);
/// Nothing if the bytes are no PNG.
std::optional<Picture> decode_png(const std::string& bytes);

}  // namespace tomobatch
