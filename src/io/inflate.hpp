#pragma once

#include "files/byte_source.hpp"

namespace tomobatch {

/// Tells gzip by the content, not by the name. It must inflate to `expected_bytes`, and not far more.
std::unique_ptr<ByteSource> open_bytes(const fs::path& path, std::uint64_t expected_bytes = 0);

}  // namespace tomobatch
