#include "algorithms/lean.hpp"

#include <algorithm>

#include "algorithms/opposite_rays.hpp"

namespace tomobatch {
namespace {

LineBlends mirrored_lines(const Scan& scan) {
  const Arc arc(scan.angles);
  LineBlends blends{.lines = arc.is_full_turn() ? 1 : 2, .differs_by_column = !arc.is_full_turn()};
  if (arc.is_full_turn()) {
    for (int line = 0; line < std::ssize(scan.angles); ++line)
      blends.shares.push_back({line, static_cast<float>(arc.shares()[line] / kTurn)});
    return blends;
  }
  const ViewsAlongArc views(scan, arc);
  const double place = 0.5 * (arc.span() - std::numbers::pi);
  const Index columns = scan.columns;
  blends.shares.resize(4 * columns);
  for (Index column = 0; column < columns; ++column) {
    const double there = opposite_angle(scan, place, scan.center - static_cast<double>(column));
    for (const int side : {0, 1}) {
      const ViewsAlongArc::Between between = views.at(side == 0 ? place : there);
      const float share = side == 0 || there <= arc.span() + std::max(0.0, -place) + 1e-6 ? between.share : NAN;
      blends.shares[2 * columns * side + column] = {between.first, 1 - share};
      blends.shares[2 * columns * side + columns + column] = {between.second, share};
    }
  }
  return blends;
}

/// By about one pixel, along the axis whose neighbours lie `stride` apart.
void blur_along(std::vector<float>& image, Index stride, Index count) {
  constexpr std::array kWeights{1.0F / 16, 4.0F / 16, 6.0F / 16, 4.0F / 16, 1.0F / 16};
  const std::vector<float> sharp = image;
  for (Index start = 0; start < std::ssize(image); start += stride * count) {
    for (Index place = 0; place < count; ++place) {
      float* own = &image[start + place * stride];
      std::fill_n(own, stride, 0);
      for (Index tap = 0; tap < std::ssize(kWeights); ++tap) {
        const float* other = &sharp[start + std::clamp<Index>(place + tap - 2, 0, count - 1) * stride];
        for (Index i = 0; i < stride; ++i) own[i] += kWeights[tap] * other[i];
      }
    }
  }
}

}  // namespace

/// The two frames, reduced and blurred. Lengths are in columns of the detector, and a line is known by its roll and
/// where it crosses the frames' middle row.
class LeanFinder::Frames {
 public:
  struct Line {
    double column;
    double roll;
  };
  struct Fit {
    Line line;
    double mismatch = INFINITY;  // 0 to about 1
    double roll_error = INFINITY;
  };

  Frames(const LeanFinder& finder, const Evidence& evidence)
      : bin_(static_cast<double>(finder.bin_)),
        pitch_(finder.aspect_ * static_cast<double>(finder.sample_.step())),
        width_(finder.scan_->columns / finder.bin_) {
    Index first_row = 0;
    for (auto row = std::make_reverse_iterator(evidence.lower_bound(0)); row != evidence.rend(); ++row) {
      if (height_++ == 0) first_row = -1 - row->first;
      images_[0].insert(images_[0].end(), row->second.begin(), row->second.begin() + width_);
      images_[1].insert(images_[1].end(), row->second.end() - width_, row->second.end());
    }
    middle_row_ = static_cast<double>(first_row) + 0.5 * static_cast<double>((height_ - 1) * finder.sample_.step());
    for (std::vector<float>& image : images_) blur_along(image, 1, width_), blur_along(image, width_, height_);
  }

  double middle_row() const { return middle_row_; }
  double height() const { return static_cast<double>(height_) * pitch_; }
  /// The roll that moves a corner's mirror image by about a reduced pixel.
  double roll_step() const { return std::min(bin_ / height(), pitch_ / (static_cast<double>(width_) * bin_)); }

  /// What is left of the first frame when the second is mirrored onto it, over what unrelated frames would leave.
  double mismatch(Line line, Index stride) const {
    const std::vector<Pair> pairs = pairs_about(line, stride);
    double count = 0, sum = 0, squares = 0, shift = 0, differences = 0;  // NOLINT(readability-isolate-declaration)
    for (const auto [own, mirrored] : pairs) {
      if (!is_finite(own - mirrored)) continue;
      const double a = own;
      const double b = mirrored;
      count += 1, sum += a + b, squares += a * a + b * b, shift += a - b, differences += (a - b) * (a - b);
    }
    const double contrast = squares - sum * sum / (2 * count);
    return count >= kLeastPairs && contrast > 1e-9 * squares ? (differences - shift * shift / count) / contrast
                                                             : INFINITY;
  }

  /// By Gauss and Newton, with an offset between the frames left free.
  Fit refine(Line line, bool turns) const {
    constexpr int kMostSteps = 30;
    constexpr double kNudge = 0.25;    // of a reduced pixel
    constexpr double kPairsAsOne = 4;  // after the blur
    Fit fit{line};
    for (int step = 0; step < kMostSteps; ++step) {
      const std::vector<Pair> here = pairs_about(fit.line, kStride);
      const std::vector<Pair> shifted = pairs_about({fit.line.column + kNudge * bin_, fit.line.roll}, kStride);
      const std::vector<Pair> turned =
          turns ? pairs_about({fit.line.column, fit.line.roll + kNudge * roll_step()}, kStride) : here;
      std::array<std::array<double, 4>, 4> sums{};  // of the products of 1, both slopes and the difference
      for (std::size_t i = 0; i < here.size(); ++i) {
        const std::array<double, 4> terms{1, shifted[i].mirrored - here[i].mirrored,
                                          turned[i].mirrored - here[i].mirrored, here[i].own - here[i].mirrored};
        if (!std::isfinite(terms[1] + terms[2] + terms[3])) continue;
        for (int a = 0; a < 4; ++a) {
          for (int b = 0; b < 4; ++b) sums[a][b] += terms[a] * terms[b];
        }
      }
      const auto shared = [&](int a, int b) { return sums[a][b] - sums[0][a] * sums[0][b] / sums[0][0]; };
      const double own_turn = shared(2, 2) - shared(1, 2) * shared(1, 2) / shared(1, 1);
      const double turn = turns ? (shared(2, 3) - shared(1, 2) * shared(1, 3) / shared(1, 1)) / own_turn : 0;
      const double shift = (shared(1, 3) - shared(1, 2) * turn) / shared(1, 1);
      if (sums[0][0] < kLeastPairs || !std::isfinite(shift + turn)) break;
      const double length = kNudge * std::max(std::abs(shift), std::abs(turn));
      const double share = kNudge * std::min(1.0, 2 / length);
      fit.line = {fit.line.column + share * shift * bin_, fit.line.roll + share * turn * roll_step()};
      fit.roll_error = kNudge * roll_step() * std::sqrt(kPairsAsOne * shared(3, 3) / sums[0][0] / own_turn);
      if (length < 0.004) break;
    }
    fit.mismatch = mismatch(fit.line, kStride);
    return fit;
  }

 private:
  static constexpr Index kStride = 2;
  static constexpr double kLeastPairs = 16;

  struct Pair {
    float own;
    float mirrored;  // NaN outside the frame
  };

  std::vector<Pair> pairs_about(Line line, Index stride) const {
    // The blur has bent the values near the edges.
    const Index side = 2;
    const Index top = std::min<Index>(2, height_ / 8);
    const double cosine = std::cos(line.roll);
    const double sine = std::sin(line.roll);
    std::vector<Pair> pairs;
    for (Index row = top; row < height_ - top; row += std::min(stride, ceil_div<Index>(height_, 16))) {
      const double y = (static_cast<double>(row) - 0.5 * static_cast<double>(height_ - 1)) * pitch_;
      for (Index column = side; column < width_ - side; column += stride) {
        const double distance = ((static_cast<double>(column) + 0.5) * bin_ - 0.5 - line.column) * cosine - y * sine;
        const double across = static_cast<double>(column) - distance * (2 * cosine / bin_);
        const double up = static_cast<double>(row) + distance * (2 * sine / pitch_);
        const bool is_inside = across >= side && across <= static_cast<double>(width_ - 1 - side) &&
                               up >= static_cast<double>(top) && up <= static_cast<double>(height_ - 1 - top);
        pairs.push_back({images_[0][row * width_ + column], is_inside ? second_at(across, up) : NAN});
      }
    }
    return pairs;
  }

  float second_at(double across, double up) const {
    const auto column = static_cast<Index>(across);
    const auto row = static_cast<Index>(up);
    const auto along = [&](Index own_row) {
      const float* left = &images_[1][std::min(own_row, height_ - 1) * width_ + column];
      return left[0] + (across - static_cast<double>(column)) * (left[1] - left[0]);
    };
    return static_cast<float>(along(row) + (up - static_cast<double>(row)) * (along(row + 1) - along(row)));
  }

  double bin_;
  double pitch_;  // of the rows
  Index width_;
  Index height_ = 0;
  double middle_row_;
  std::array<std::vector<float>, 2> images_;
};

LeanFinder::LeanFinder(const Scan& scan, Index rows, double aspect, Index side)
    : scan_(&scan), aspect_(aspect), sample_(rows, side), bin_(ceil_div<Index>(scan.columns, side)) {}

Evidence LeanFinder::evidence(Device& device, const Sinograms& sinograms) const {
  Evidence evidence;
  if (sample_.within(sinograms.rows()).empty()) return evidence;
  for (auto& [row, figures] : blend_rows(device, sinograms, sample_, mirrored_lines(*scan_), bin_))
    evidence[-1 - row] = std::move(figures);
  return evidence;
}

LeanFinder::Found LeanFinder::find(const Evidence& evidence, Axis start, double most_roll) const {
  const Frames frames(*this, evidence);
  const double lever = (frames.middle_row() - start.row) * aspect_;
  const bool turns = most_roll > 0;
  Frames::Fit best{{start.column + lever * std::tan(start.roll), start.roll}};
  const int steps = static_cast<int>(std::min(most_roll / frames.roll_step(), 100.0));
  for (int step = -steps; step <= steps; ++step) {
    const double roll = start.roll + most_roll * step / std::max(steps, 1);
    for (int shift = -4; shift <= 4; shift += 2) {
      const Frames::Line line{start.column + lever * std::tan(roll) + static_cast<double>(shift * bin_), roll};
      if (const double mismatch = frames.mismatch(line, 4); mismatch < best.mismatch) best = {line, mismatch};
    }
  }
  best = frames.refine(best.line, turns);
  if (!turns) return {{best.line.column - lever * std::tan(start.roll), start.row, start.roll}};

  if (!(best.mismatch < 0.25)) return {start, "opposite views agree poorly about any line, so none is applied"};
  if (!(best.roll_error < frames.roll_step())) return {start, "the views do not tell it, so none is applied"};
  const double roll = std::clamp(best.line.roll, -most_roll, most_roll);
  return {{best.line.column - lever * std::tan(roll), start.row, roll},
          roll == best.line.roll ? "" : "it lies beyond those that were searched"};
}

bool LeanFinder::leans(const Evidence& evidence, double column) const {
  const Frames frames(*this, evidence);
  const Frames::Fit upright = frames.refine({column, 0}, false);
  const Frames::Fit leaning = frames.refine(upright.line, true);
  const double offset = 0.5 * frames.height() * std::abs(leaning.line.roll);
  return leaning.mismatch < 0.05 && upright.mismatch > 2 * leaning.mismatch && std::isfinite(upright.mismatch) &&
         offset > std::max(0.5, 0.1 * static_cast<double>(bin_));
}

}  // namespace tomobatch
