#pragma once

#include "io/number_file.hpp"

namespace tomobatch {

/// The numbers of a text file that has them in one column or on one line, perhaps with titles, comments, blank lines
/// and a column that counts; or those of an HDF5 dataset or scan. Throws JobError with the line for anything that could
/// be read in two ways.
NumberFile read_angles(const fs::path& name);

/// The numbers of a text file or a dataset with `columns` in each row, in the order of the file.
NumberFile read_rows(const fs::path& path, std::size_t columns);

}  // namespace tomobatch
