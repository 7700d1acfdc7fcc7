#include "algorithms/center.hpp"

#include <algorithm>
#include <numbers>

#include "algorithms/opposite_rays.hpp"
#include "algorithms/stripes.hpp"
#include "backend/slabs.hpp"
#include "geometry/coverage.hpp"

namespace tomobatch {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kWidestGap = 0.09;  // radians short of a half turn
constexpr int kTrialAngles = 8;

/// A half turn has no opposite views, so both ends are continued to the angle at which they meet. That holds for
/// features wider than their move from view to view, and hence the blur.
double blur_for(const Scan& scan, const Arc& arc) {
  const double step = arc.span() / static_cast<double>(scan.angles.size());
  return std::clamp(0.25 * scan.columns * step, 1.0, std::max(1.0, scan.columns / 64.0));
}

/// A sinogram at any place along its arc, without narrow stripes and blurred.
class SmoothSinogram {
 public:
  /// Between two views.
  struct Blend {
    const float* first = nullptr;
    const float* second = nullptr;
    float share = 0;
    float at(int column) const { return first[column] + share * (second[column] - first[column]); }
  };

  SmoothSinogram(const Scan& scan, const Arc& arc, std::vector<float> values)
      : columns_(scan.columns), values_(std::move(values)), is_smooth_(scan.angles.size()), views_(scan, arc) {
    const double blur = blur_for(scan, arc);
    for (int distance = -margin_of(blur); distance <= margin_of(blur); ++distance)
      kernel_.push_back(static_cast<float>(std::exp(-0.5 * distance * distance / (blur * blur))));
  }

  static int margin_of(double blur) { return static_cast<int>(std::ceil(2 * blur)); }

  Blend at(double place) {
    const auto [first, second, share] = views_.at(place);
    return {line(first), line(second), share};
  }

 private:
  const float* line(int index) {
    float* values = &values_[Index{index} * columns_];
    if (is_smooth_[index]) return values;
    is_smooth_[index] = true;
    const auto inside = [&](int column) { return std::clamp(column, 0, columns_ - 1); };
    std::vector<float> medians(columns_);
    for (int column = 0; column < columns_; ++column) {
      std::array<float, 5> window{};
      for (int i = 0; i < 5; ++i) window[i] = values[inside(column + i - 2)];
      std::ranges::sort(window);
      medians[column] = window[2];
    }
    const int reach = static_cast<int>(kernel_.size() / 2);
    for (int column = 0; column < columns_; ++column) {
      values[column] = 0;
      for (int i = -reach; i <= reach; ++i) values[column] += kernel_[i + reach] * medians[inside(column + i)];
    }
    return values;
  }

  int columns_;
  std::vector<float> values_;
  std::vector<bool> is_smooth_;
  ViewsAlongArc views_;
  std::vector<float> kernel_;
};

/// The places along the arc whose central rays have an opposite.
std::vector<double> trial_places(const Arc& arc) {
  const double room = arc.span() - kPi;
  if (room < 0.1) return {0.5 * room};
  std::vector<double> places(kTrialAngles);
  for (int i = 0; i < kTrialAngles; ++i) places[i] = room * (i + 0.5) / kTrialAngles;
  return places;
}

/// For each centre, in steps of half a column.
enum Figure {
  kDifferences,  // of opposite rays, squared
  kContrast,     // what unrelated rays would give
  kLevelled,     // the differences that no background explains whose slope or curve is even
  kPairs,
  kFigures
};

/// Sums over rays and their opposites.
class RayPairs {
 public:
  double count() const { return count_; }

  void add(double offset, double a, double b) {
    differences_ += (a - b) * (a - b);
    sum_ += a + b;
    squares_ += a * a + b * b;
    count_ += 1;
    shift_ += a - b;
    tilt_ += (a - b) * offset;
    offsets_ += offset;
    offset_squares_ += offset * offset;
  }

  void add_to(double* figures) const {
    const double tilt = tilt_ - shift_ * offsets_ / count_;
    figures[kDifferences] += differences_;
    figures[kContrast] += squares_ - sum_ * sum_ / (2 * count_);
    figures[kLevelled] += std::max(
        0.0, differences_ - shift_ * shift_ / count_ - tilt * tilt / (offset_squares_ - offsets_ * offsets_ / count_));
    figures[kPairs] += count_;
  }

 private:
  double differences_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  double count_ = 0;
  double shift_ = 0;
  double tilt_ = 0;
  double offsets_ = 0;
  double offset_squares_ = 0;
};

std::vector<Index> rows_for_center(const Scan& scan, Index rows) {
  const Index count = std::min<Index>(rows, trial_places(Arc(scan.angles)).size() == 1 ? 16 : 8);
  // A cone's opposite rays meet only in the plane of the source.
  const auto lowest = std::clamp<Index>(std::llround(scan.center_row) - count / 2, 0, rows - count);
  std::vector<Index> chosen(count);
  for (Index i = 0; i < count; ++i) chosen[i] = scan.beam == Beam::cone ? lowest + i : (2 * i + 1) * rows / (2 * count);
  return chosen;
}

std::vector<double> mirror_evidence(Device& device, const Scan& scan, const SlabView& sinogram) {
  const int columns = scan.columns;
  const Arc arc(scan.angles);
  const Slab bridged = bridge_dead_columns(device, sinogram, std::max(8, columns / 16));
  SmoothSinogram smooth(scan, arc, device.download(bridged.values, bridged.extent.cells()));
  const int margin = SmoothSinogram::margin_of(blur_for(scan, arc));
  const double reach = std::max(0.0, 0.5 * (kPi - arc.span())) + 1e-6;  // past the arc's ends

  std::vector<double> evidence(Index{2} * kFigures * columns);
  for (const double place : trial_places(arc)) {
    const SmoothSinogram::Blend own = smooth.at(place);
    std::vector<SmoothSinogram::Blend> opposites(Index{2} * columns);  // by twice the offset from the centre
    for (int twice = 1 - columns; twice < columns; ++twice) {
      const double there = opposite_angle(scan, place, 0.5 * twice);
      if (there <= arc.span() + reach) opposites[twice + columns] = smooth.at(there);
    }
    for (Index twice = 0; twice < Index{2} * columns; ++twice) {
      RayPairs pairs;
      const Index last = std::min<Index>(columns - 1 - margin, twice - margin);
      for (Index column = std::max<Index>(margin, twice - (columns - 1 - margin)); column <= last; ++column) {
        const SmoothSinogram::Blend& opposite = opposites[2 * column - twice + columns];
        if (opposite.first == nullptr) continue;
        pairs.add(static_cast<double>(2 * column - twice), own.at(static_cast<int>(column)),
                  opposite.at(static_cast<int>(twice - column)));
      }
      if (pairs.count() >= 6) pairs.add_to(&evidence[kFigures * twice]);
    }
  }
  return evidence;
}

/// The variance over the angles that neighbouring views share, and that is therefore not noise.
double motion_in(Device& device, const SlabView& sinogram) {
  const Extent extent = sinogram.extent;
  const auto mean_square = [&](const SlabView& slab) {
    const Summary all = summarize_all(device, slab);
    return all.squares / static_cast<double>(std::max<Index>(1, all.count));
  };
  const Slab means = device.make_slab({extent.columns, 1, 1});
  device.apply(means, ops::MeanOfLines{sinogram.values, extent});
  const Slab steps = device.make_slab({extent.columns, extent.lines - 1, 1}, Field{sinogram.values});
  device.apply(steps, ops::SubtractFrom{Field{sinogram.values + extent.columns}});
  const double all = mean_square(sinogram);
  const double noise = 0.5 * mean_square(steps) * (1 + 5 / std::sqrt(static_cast<double>(extent.cells())));
  return std::max(0.0, all * (1 - 1e-6) - mean_square(means) - noise);
}

/// How poorly opposite views agree about each centre, in steps of half a column: 0 to about 1.
class Mismatch {
 public:
  Mismatch(const Scan& scan, const std::vector<double>& sums, Figure figure) : values_(Index{2} * scan.columns) {
    for (Index twice = 0; twice < steps(); ++twice) contrasts_.push_back(sums[kFigures * twice + kContrast]);
    const double most_contrast = std::ranges::max(contrasts_);
    for (Index twice = 0; twice < steps(); ++twice) {
      const double* own = &sums[kFigures * twice];
      // Air matches air about any centre.
      values_[twice] = own[kContrast] > 1e-4 * most_contrast ? own[figure] / own[kContrast] : INFINITY;
    }
  }

  Index steps() const { return std::ssize(values_); }
  double at(Index twice) const { return values_[twice]; }
  Index best_in(Range range, Index best) const {
    for (Index twice = range.first; twice < range.end(); ++twice) best = at(twice) < at(best) ? twice : best;
    return best;
  }
  /// Between the steps, to a hundredth.
  double column_near(Index best) const {
    const double bend = at(best - 1) - 2 * at(best) + at(best + 1);
    const double shift = std::isfinite(bend) && bend > 0 ? 0.5 * (at(best - 1) - at(best + 1)) / bend : 0;
    return std::round(50 * (static_cast<double>(best) + std::clamp(shift, -1.0, 1.0))) / 100;
  }
  /// Whether a centre at least a column away is worse by less than this factor.
  bool has_tie(Range range, Index best, double factor) const {
    const double column = column_near(best);
    const double bend = at(best - 1) - 2 * at(best) + at(best + 1);
    const double shift = 2 * column - static_cast<double>(best);
    const double least = at(best) - (std::isfinite(bend) ? 0.5 * bend * shift * shift : 0);
    for (Index twice = range.first; twice < range.end(); ++twice) {
      if (std::abs(0.5 * static_cast<double>(twice) - column) >= 1 && at(twice) < factor * least) return true;
    }
    return false;
  }
  /// Whether as much of the object agrees about as well beyond a ridge, as a periodic one does.
  bool has_rival(Range range, Index best) const {
    for (const Index step : {-1, 1}) {
      double ridge = 0;
      for (Index twice = best; twice >= range.first && twice < range.end(); twice += step) {
        ridge = std::max(ridge, at(twice));
        if (at(twice) < std::min({at(best) + 0.05, ridge - 0.25, 0.25}) && contrasts_[twice] > 0.25 * contrasts_[best])
          return true;
      }
    }
    return false;
  }

 private:
  std::vector<double> values_;
  std::vector<double> contrasts_;
};

}  // namespace

bool has_opposite_views(const Scan& scan) {
  const Arc arc(scan.angles);
  return scan.columns >= 16 && arc.span() >= kPi - kWidestGap && std::ranges::max(arc.shares()) < 1;
}

/// A row's figures are its motion and then, if it is one of those tried, what it says of each centre.
Evidence center_evidence(Device& device, const Scan& scan, const SlabView& sinograms, Index first, Index rows) {
  constexpr Index kMostWatchedRows = 128;
  const std::vector<Index> tried = rows_for_center(scan, rows);
  Evidence evidence;
  for (Index row = first; row < first + sinograms.extent.slices; ++row) {
    const bool is_tried = std::ranges::count(tried, row) != 0;
    if (!is_tried && row % ceil_div(rows, kMostWatchedRows) != 0) continue;
    const SlabView sinogram = sinograms.slices({row - first, 1});
    std::vector<double>& figures = evidence[row] = {motion_in(device, sinogram)};
    if (is_tried) std::ranges::copy(mirror_evidence(device, scan, sinogram), std::back_inserter(figures));
  }
  return evidence;
}

FoundCenter best_center(const Scan& scan, const Evidence& evidence) {
  std::vector<double> sums(Index{2} * kFigures * scan.columns);
  std::array<double, 2> motion{};  // the most in any row, and in those that were tried
  for (const auto& [row, figures] : evidence) {
    for (int kind = 0; kind < (figures.size() > 1 ? 2 : 1); ++kind) motion[kind] = std::max(motion[kind], figures[0]);
    std::transform(figures.begin() + 1, figures.end(), sums.begin(), sums.begin(), std::plus());
  }
  const Mismatch plain(scan, sums, kDifferences);
  const Mismatch levelled(scan, sums, kLevelled);
  const Arc arc(scan.angles);
  // Only a full turn can have its axis near an edge.
  const Index border = arc.is_full_turn() ? 1 : plain.steps() / 8;
  const Range searched{border, plain.steps() - 2 * border};
  const Index first = plain.best_in(searched, scan.columns - 1);
  // Once the background is levelled, air matches air anywhere, so that search stays close.
  const Index reach = std::max<Index>(4, plain.steps() / 16);
  const Range close = overlap(searched, {first - reach, 2 * reach + 1});
  const Index second = levelled.best_in(close, first);
  // The blur leaves this many independent differences, and one more of their size is one standard error.
  const double samples = std::max(1.0, sums[kFigures * first + kPairs] / (2.5 * blur_for(scan, arc)));
  const double apart = std::abs(levelled.column_near(second) - plain.column_near(first));
  const bool is_pulled = apart > 0.3 && levelled.at(first) > levelled.at(second) * (1 + 10 / samples);
  const bool takes_second = is_pulled && plain.at(first) > 2 * levelled.at(second);
  const Mismatch& chosen = takes_second ? levelled : plain;
  const Index best = takes_second ? second : first;
  const Range range = takes_second ? close : searched;

  const auto doubt = [&]() -> std::string {
    if (motion[0] > 0 && motion[1] <= 0.002 * motion[0])
      return "the rows that were searched show nothing that turns, though others do. Crop to the sample's rows";
    const char* reason = nullptr;
    if (!(chosen.at(best) < 0.25)) {
      reason = "opposite views agree poorly about any column";
    } else if (best == range.first || best == range.end() - 1) {
      reason = "the best column is the last that was searched";
    } else if (is_pulled && !takes_second && apart > 0.5) {
      reason = "it depends on whether the background is taken as level";
    } else if (chosen.has_tie(range, best, 1 + 50 / samples) || plain.has_rival(searched, first)) {
      reason = "other columns fit about as well";
    } else if (trial_places(arc).size() == 1 && scan.columns >= 128 && scan.angles.size() < 28) {
      reason = "so few views of a half turn tell it only roughly";
    }
    return reason == nullptr
               ? ""
               : std::string(reason) + ", so check the result. A list of centres gives a trial slice for each";
  };
  return {chosen.column_near(best), doubt()};
}

}  // namespace tomobatch
