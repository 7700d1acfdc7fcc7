#pragma once

#include "files/stored_array.hpp"

// Where slices run along a file's fastest axis, each slab has a part in every line of the file, and so reads all of it.
// Slabs then take a copy whose axes are j, k, i.

namespace tomobatch {

/// The same values in a plain file of that order.
StoredArray rotated(StoredArray plain);

/// Writes the array there, a few planes at a time, and verifies its source.
void write_rotated_copy(const StoredArray& array, const File& copy, std::uint64_t at);

}  // namespace tomobatch
