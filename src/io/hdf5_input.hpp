#pragma once

#include "io/input_file.hpp"
#include "io/number_file.hpp"

namespace tomobatch {

bool is_hdf5(const fs::path& path);

/// What `inner` leads to, or the whole file: a dataset, a DXchange or NXtomo scan with its flats, darks and angles, a
/// group's `data` as in a result, or the one signal of a NeXus file.
InputFile open_hdf5(const fs::path& path, const std::string& inner = "", Role role = Role::data);

/// One dataset, with the affine and the kind of pixel that a result gives it.
InputFile open_hdf5_dataset(const fs::path& path, const std::string& name);

/// The numbers of a small dataset, or the angles of a scan.
NumberFile read_hdf5_numbers(const fs::path& path, const std::string& inner);

}  // namespace tomobatch
