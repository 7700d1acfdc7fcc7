#pragma once

#include <map>
#include <optional>

#include "files/stored_array.hpp"
#include "io/deflate.hpp"

// A result is laid out whole before any work, and ranks then write their slabs at known offsets, past the HDF5
// library. Its structure never changes while it holds finished work, since a kill during such a change can make all
// of the file unreadable. docs/results.md describes the content.

namespace tomobatch {

constexpr int kFormatVersion = 1;

/// A small dataset beside the images.
struct Table {
  std::string name;
  std::vector<Index> sizes;  // slowest first
  ElementType type = ElementType::float32;

  Index values() const { return std::reduce(sizes.begin(), sizes.end(), Index{1}, std::multiplies()); }
};

struct Attribute {
  std::string object;  // "/" or "data"
  std::string name;
  std::vector<double> values;  // one is stored as a scalar
};

/// What is known only at the end.
struct ResultTotals {
  std::map<std::string, Summary> values;  // by image
  std::vector<Attribute> attributes;
  double seconds = 0;
  std::vector<std::string> warnings;
};

struct ResultHeader {
  std::map<std::string, Layout> images;  // "data", and what was saved
  std::optional<Layout> unstored;        // of the data, if that is left out; its attributes are then those of /
  std::vector<Table> tables;
  std::vector<Attribute> attributes;  // with any values, to reserve their room
  std::string source;
  std::string device;
  std::string job;
  std::string recipe;
  std::vector<std::string> pictures;  // beside the result
};

/// Where each dataset's values start in the file.
using ResultOffsets = std::map<std::string, std::uint64_t>;

ResultOffsets create_result(const fs::path& path, const ResultHeader& header);
/// Overwrites the attributes that create_result reserved.
void finish_result(const fs::path& path, const ResultTotals& totals);
/// Writes a finished result anew, with its data in gzip chunks.
void compress_result(const fs::path& from, const fs::path& to, const ResultHeader& header, const ResultTotals& totals,
                     const Compressors& compressors);
/// Writes values into a table, from its value `first` on.
void write_table(const File& file, std::uint64_t offset, ElementType type, Index first, std::span<const double> values);

struct ResultInfo {
  int format_version = 0;
  std::string version;
  std::string source;
  std::string device;
  std::string job;
  std::string recipe;
  std::vector<std::string> warnings;
  std::vector<std::string> pictures;
  bool pictures_signed = false;  // release 0.1 did not sign them
  bool has_data = true;
  bool holds_projections = false;
  std::vector<double> export_range;  // of the last export, if that has integers
  std::vector<double> centers;
  double min = 0;
  double max = 0;
  double mean = 0;
  std::vector<std::pair<std::string, double>> scores;
  double seconds = 0;
  std::optional<double> weight;
};

/// Of an HDF5 file.
bool is_result(const fs::path& path);
/// Throws ItemError if the file is no result, or one of a later format.
ResultInfo read_result(const fs::path& path);

/// The line of a table along its last axis, in the middle of the axis before and at the start of the others. Empty if
/// there is no such table.
std::vector<double> read_middle_line(const fs::path& path, const std::string& table);

/// The norm over all slices of each one's last residual. Nothing if no solver stored any.
std::optional<double> read_last_residual(const fs::path& path);

/// The job that made an image of a result or of a merged file; empty for any other dataset.
std::string job_behind(const fs::path& path, const std::string& dataset);

/// The datasets at the top of the file.
std::vector<std::string> dataset_names(const fs::path& path);

}  // namespace tomobatch
