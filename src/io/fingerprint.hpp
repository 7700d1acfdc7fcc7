#pragma once

#include "files/file.hpp"

namespace tomobatch {

std::string hash_of(std::span<const std::byte> bytes);
inline std::string hash_of(const std::string& text) { return hash_of(std::as_bytes(std::span(text))); }

/// The size and the time of the last change.
std::string stamp_of(const fs::path& path);
/// Changes when the file does: its size, its time and a hash of both its ends.
std::string fingerprint_of(const fs::path& path);

}  // namespace tomobatch
