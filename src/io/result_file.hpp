#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/statistics.hpp"
#include "geometry/layout.hpp"
#include "io/file.hpp"

// A result is laid out whole before any work, and ranks then write their slabs at known offsets, past the HDF5
// library. Its structure never changes while it holds finished work, since a kill during such a change can make all
// of the file unreadable. docs/results.md describes the content.
namespace tomobatch {

constexpr int kFormatVersion = 1;

struct ResultHeader {
  Layout layout;
  Index residual_columns = 0;  // none: no /residual
  std::string source;
  std::string device;
  std::string job;
  std::string recipe;
  std::optional<double> center;
};

/// Where the datasets' float32 values start in the file.
struct ResultOffsets {
  std::uint64_t data = 0;
  std::uint64_t residual = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(data, residual);
  }
};

/// What is known only at the end.
struct ResultTotals {
  Summary values;
  double seconds = 0;
  std::vector<std::string> warnings;
};

ResultOffsets create_result(const fs::path& path, const ResultHeader& header);
/// Overwrites the attributes that create_result reserved.
void finish_result(const fs::path& path, const ResultTotals& totals);
/// Writes a finished result anew, with its data in gzip chunks.
void compress_result(const fs::path& from, const fs::path& to, const ResultHeader& header, const ResultTotals& totals);

struct ResultInfo {
  int format_version = 0;
  std::string version;
  std::string source;
  std::string device;
  std::string job;
  std::string recipe;
  std::vector<std::string> warnings;
  std::vector<Index> shape;  // of /data, fastest axis first
  std::vector<double> element_size_um;
  std::optional<double> center;
  double min = 0;
  double max = 0;
  double mean = 0;
  double seconds = 0;
};

bool is_hdf5(const fs::path& path);
/// Throws ItemError if the file is no result, or one of a later format.
ResultInfo read_result(const fs::path& path);

}  // namespace tomobatch
