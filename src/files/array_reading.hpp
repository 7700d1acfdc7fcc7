#pragma once

#include "files/stored_array.hpp"

// Reads the values of an array as they are stored, on as many threads as its format and its `spare_bytes` allow.
namespace tomobatch {

/// They are on the device for any thread when it returns.
void read_to_device(Device& device, const StoredArray& array, ByteSource& source, Index volume, std::byte* to);

/// Nothing if the source has no chunks, or if the array gives its values another shape.
BoxSource* chunks_of(ByteSource& source, const StoredArray& array);

}  // namespace tomobatch
