#include "report/sweep_plots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "report/chart.hpp"
#include "report/html.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostCurves = 24;
constexpr std::size_t kMostNamedValues = 8;
constexpr std::size_t kMostDots = 40;
constexpr std::size_t kColours = 8;  // of page.css
constexpr std::array kDashes{"none", "7 4", "2 3", "9 3 2 3"};

struct SweptKey {
  std::string name;
  std::size_t place = 0;  // among a row's swept cells
  std::vector<std::string> values;
  std::map<std::string, std::size_t> ranks;  // of the values
  std::vector<double> positions;             // the values if all are numbers, and else their ranks
  bool is_numeric = false;

  std::size_t rank_in(const ResultRow& row) const { return ranks.at(row.swept[place].second); }
};

/// Numbers come in their order, and other values in the job's.
SweptKey swept_key(std::span<const ResultRow> rows, std::size_t place) {
  SweptKey key{rows[0].swept[place].first, place};
  for (const ResultRow& row : rows) {
    if (key.ranks.try_emplace(row.swept[place].second).second) key.values.push_back(row.swept[place].second);
  }
  const auto number = [](const std::string& value) { return parse_number(value); };
  key.is_numeric = std::ranges::all_of(
      key.values, [&](const std::string& value) { return std::abs(number(value).value_or(INFINITY)) < 1e100; });
  if (key.is_numeric) std::ranges::stable_sort(key.values, {}, number);
  for (std::size_t rank = 0; rank < key.values.size(); ++rank) {
    key.ranks[key.values[rank]] = rank;
    key.positions.push_back(key.is_numeric ? number(key.values[rank]).value_or(0) : static_cast<double>(rank));
  }
  return key;
}

/// Logarithmic if the values span a factor of eight, and are spread more evenly so.
Axis::Scale scale_for(const std::vector<double>& rising) {
  if (rising.front() <= 0 || rising.back() < 8 * rising.front()) return Axis::Scale::linear;
  const auto widest_gap = [&](Axis::Scale scale) {
    const Axis axis{"", scale, rising.front(), rising.back()};
    double widest = 0;
    for (std::size_t i = 1; i < rising.size(); ++i)
      widest = std::max(widest, axis.share(rising[i]) - axis.share(rising[i - 1]));
    return widest;
  };
  return widest_gap(Axis::Scale::log) <= widest_gap(Axis::Scale::linear) ? Axis::Scale::log : Axis::Scale::linear;
}

/// As typed if it is short. Paths differ at their ends.
std::string tick_label(const std::string& value) {
  constexpr std::size_t kMostDigits = 6;
  constexpr std::size_t kMostLetters = 14;
  if (const std::optional<double> number = parse_number(value); number && value.size() > kMostDigits)
    return short_number(*number);
  return value.size() <= kMostLetters ? value : "…" + value.substr(value.size() - kMostLetters + 3);
}

Axis axis_of(const SweptKey& key) {
  const std::vector<double>& at = key.positions;
  Axis axis = key.is_numeric ? Axis::around(key.name, scale_for(at), at.front(), at.back(), 6)
                             : Axis{key.name, Axis::Scale::linear, -0.5, at.back() + 0.5};
  if (key.is_numeric && at.size() > kMostNamedValues) return axis;
  axis.ticks.clear();
  axis.label_rows = key.is_numeric && at.size() <= 5 ? 1 : 2;
  for (std::size_t rank = 0; rank < at.size(); ++rank) axis.ticks.push_back({at[rank], tick_label(key.values[rank])});
  return axis;
}

/// The keys that tell a plot's curves apart: the first by colour, and the others by dashes.
class CurveKeys {
 public:
  CurveKeys(const std::vector<SweptKey>& keys, const SweptKey& along) {
    for (const SweptKey& key : keys) {
      if (&key == &along) continue;
      if (count_ * key.values.size() > kMostCurves) {
        pooled_.push_back(key.name);
      } else {
        keys_.push_back(&key);
        count_ *= key.values.size();
      }
    }
  }

  std::size_t count() const { return count_; }
  /// The keys with too many values for a curve each.
  const std::vector<std::string>& pooled() const { return pooled_; }

  std::size_t curve_of(const ResultRow& row) const {
    std::size_t curve = 0;
    std::size_t stride = 1;
    for (const SweptKey* key : keys_) {
      curve += stride * key->rank_in(row);
      stride *= key->values.size();
    }
    return curve;
  }
  /// Each "KEY = VALUE".
  std::vector<std::string> settings_of(std::size_t curve) const {
    std::vector<std::string> settings;
    for (const SweptKey* key : keys_) {
      settings.push_back(key->name + " = " + key->values[curve % key->values.size()]);
      curve /= key->values.size();
    }
    return settings;
  }
  std::size_t colours() const {
    const std::size_t first = keys_.empty() ? 1 : keys_[0]->values.size();
    return first <= kColours && count_ <= first * kDashes.size() ? first : kColours;
  }
  std::string style_of(std::size_t curve) const {
    return fmt::format("color:var(--c{});stroke-dasharray:{}", curve % colours(), kDashes.at(curve / colours()));
  }

 private:
  std::vector<const SweptKey*> keys_;
  std::vector<std::string> pooled_;
  std::size_t count_ = 1;
};

std::string legend_of(const CurveKeys& curves) {
  if (curves.count() == 1) return "";
  std::string entries;
  for (std::size_t curve = 0; curve < curves.count(); ++curve) {
    entries += fmt::format(R"(<span><svg width="30" height="8" style="{}"><path d="M0 4H30"/></svg>{}</span>)",
                           curves.style_of(curve), html_text(join(curves.settings_of(curve), ", ")));
  }
  return fmt::format(R"(<div class="legend" style="--colours:{}">{}</div>)", curves.colours(), entries);
}

/// Empty if no row has a finite value of the figure.
std::string plot_of(std::span<const ResultRow> rows, Figure figure, const SweptKey& along, const CurveKeys& curves) {
  std::map<std::pair<std::size_t, std::size_t>, std::vector<double>> samples;  // by curve and rank
  for (const ResultRow& row : rows) {
    if (const double value = row.facts.value(figure).value_or(NAN); std::isfinite(value))
      samples[{curves.curve_of(row), along.rank_in(row)}].push_back(value);
  }
  if (samples.empty()) return "";

  std::map<std::size_t, std::vector<Chart::Point>> points;
  double low = INFINITY;
  double high = -INFINITY;
  for (const auto& [place, values] : samples) {
    const auto [curve, rank] = place;
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    low = std::min(low, mean), high = std::max(high, mean);
    Chart::Point& point = points[curve].emplace_back(Chart::Point{along.positions[rank], mean});
    if (along.values.size() > kMostDots) continue;
    std::vector<std::string> lines = curves.settings_of(curve);
    lines.insert(lines.begin(), along.name + " = " + along.values[rank]);
    lines.push_back(fmt::format("{} {:.5g}, the mean of {} from {:.5g} to {:.5g}", name_of(figure), mean, values.size(),
                                std::ranges::min(values), std::ranges::max(values)));
    point.hint = join(lines, "\n");
  }
  const bool is_log = (figure == Figure::rmse || figure == Figure::residual) && low > 0 && high > 10 * low;
  Chart chart(315, 260, axis_of(along),
              Axis::around(name_of(figure) + (figure == Figure::psnr ? " (dB)" : ""),
                           is_log ? Axis::Scale::log : Axis::Scale::linear, low, high, 9));
  for (const auto& [curve, own] : points) chart.add_curve(own, curves.style_of(curve));
  return "<figure>" + chart.svg() + "</figure>";
}

std::string plots_along(std::span<const ResultRow> rows, const std::vector<SweptKey>& keys, const SweptKey& along) {
  const CurveKeys curves(keys, along);
  std::string plots;
  for (const Figure figure : {Figure::psnr, Figure::ssim, Figure::rmse, Figure::residual})
    plots += plot_of(rows, figure, along, curves);
  if (plots.empty()) plots = plot_of(rows, Figure::mean, along, curves);
  if (plots.empty()) return "";
  const std::string pooled = curves.pooled().empty() ? "" : "averaged over " + join(curves.pooled(), ", ");
  return fmt::format("<section class=\"sweep\"><h3>Against {}<small>{}</small></h3>{}{}</section>\n",
                     html_text(along.name), html_text(pooled), plots, legend_of(curves));
}

}  // namespace

std::string sweep_plots(std::span<const ResultRow> rows) {
  std::vector<SweptKey> keys;
  for (std::size_t place = 0; !rows.empty() && place < rows[0].swept.size(); ++place)
    keys.push_back(swept_key(rows, place));
  std::erase_if(keys, [](const SweptKey& key) { return key.values.size() < 2; });
  std::ranges::stable_sort(keys, std::greater(), [](const SweptKey& key) { return key.values.size(); });
  std::string sections;
  for (const SweptKey& key : keys) sections += plots_along(rows, keys, key);
  if (sections.empty()) return "";
  return "<h2>The sweep</h2>\n" +
         html_paragraph("note",
                        "Each point is the mean over the finished items that have a finite value. Rest the "
                        "mouse on it to see their number and range.") +
         sections;
}

}  // namespace tomobatch
