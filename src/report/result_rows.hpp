#pragma once

#include <array>
#include <map>
#include <optional>

#include "io/index_file.hpp"
#include "io/result_file.hpp"

namespace tomobatch {

/// The numbers that results are compared by.
enum class Figure { center, residual, weight, rmse, psnr, ssim, min, max, mean };
inline constexpr std::array kFigures{Figure::center, Figure::residual, Figure::weight, Figure::rmse, Figure::psnr,
                                     Figure::ssim,   Figure::min,      Figure::max,    Figure::mean};
std::string name_of(Figure figure);

/// What a finished result tells of itself.
struct ResultFacts {
  std::map<Figure, std::vector<double>> figures;  // only the centre may have several values
  std::vector<std::string> warnings;

  /// `info` is that of the file `result`.
  static ResultFacts read(const fs::path& result, const ResultInfo& info);

  /// Nothing unless the figure has one value.
  std::optional<double> value(Figure figure) const;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(figures, warnings);
  }
};

using NamedCells = std::span<const std::pair<std::string, std::string>>;

/// One item with one combination of a sweep's values. It refers to the batch's data.
struct ResultRow {
  const IndexRow* index;
  std::string_view item;
  NamedCells swept;
  NamedCells columns;  // of input.table
  ResultFacts facts;   // empty unless it is done
};

/// The columns that the job adds to a table of results: each swept key, and then each column of input.table.
class JobColumns {
 public:
  /// A title that is among `taken`, or is a swept key, gets table_ before it.
  JobColumns(std::span<const ResultRow> rows, const std::vector<std::string>& taken);

  const std::vector<std::string>& titles() const { return titles_; }
  std::size_t swept_count() const { return swept_.size(); }
  std::vector<std::string> cells_of(const ResultRow& row) const;

 private:
  std::vector<std::string> titles_;
  std::map<std::string, std::size_t> swept_;  // places among the titles
  std::map<std::string, std::size_t> columns_;
};

}  // namespace tomobatch
