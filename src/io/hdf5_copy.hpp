#pragma once

#include "io/deflate.hpp"
#include "io/hdf5.hpp"

namespace tomobatch::h5 {

/// Fills a dataset of shuffled gzip chunks, each of which is whole lines or part of one, from the contiguous dataset of
/// the same name. Both files must be unlocked, so that other threads wait only while a finished chunk is stored.
void deflate_values(const Document& from, const Document& to, const std::string& name, const Compressors& compressors);

/// Copies all of a result into a new group. The library's own copy crashes when a write fails.
void copy_result(const Document& from, const Document& to, const std::string& group);

}  // namespace tomobatch::h5
