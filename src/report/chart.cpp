#include "report/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/html.hpp"

namespace tomobatch {
namespace {

constexpr double kLetterWidth = 7;  // of a label, in pixels
constexpr int kLabelHeight = 12;

double scaled(Axis::Scale scale, double value) {
  return scale == Axis::Scale::log ? std::log10(value) : scale == Axis::Scale::root ? std::sqrt(value) : value;
}

/// Multiples of 1, 2 or 5 times a power of ten.
std::vector<Axis::Tick> even_ticks(double low, double high, int most) {
  const double least_step = (high - low) / most;
  const double power = std::pow(10, std::floor(std::log10(least_step)));
  const double step = power * (least_step <= power       ? 1
                               : least_step <= 2 * power ? 2
                               : least_step <= 5 * power ? 5
                                                         : 10);
  const int digits = std::max(5, 1 + static_cast<int>(std::log10(std::max(-low, high) / power)));
  std::vector<Axis::Tick> ticks;
  for (int count = 0; count <= most; ++count) {
    const double value = (std::ceil(low / step) + count) * step;
    if (value <= high + 1e-6 * step) ticks.push_back({value, short_number(value, digits)});
  }
  return ticks;
}

/// Powers of ten, with their doubles and halves where there is room.
std::vector<Axis::Tick> decade_ticks(double low, double high, int most) {
  const double decades = std::log10(high) - std::log10(low);
  if (decades < 1) return even_ticks(low, high, most);
  std::vector<Axis::Tick> ticks;
  const int step = static_cast<int>(std::ceil(decades / most));
  for (int exponent = static_cast<int>(std::floor(std::log10(low))); exponent <= std::log10(high); exponent += step) {
    for (const double factor : {1, 2, 5}) {
      const double value = factor * std::pow(10, exponent);
      if (value >= low && value <= high && (factor == 1 || decades < std::max(2, most / 3)))
        ticks.push_back({value, short_number(value, 5)});
    }
  }
  return ticks;
}

double label_width(const Axis::Tick& tick) { return kLetterWidth * static_cast<double>(tick.label.size()); }

}  // namespace

std::string short_number(double value, int digits) {
  const std::string text = fmt::format("{:.{}g}", value + 0.0, digits);  // the sum turns -0 into 0
  const std::size_t at = text.find('e');
  return at == std::string::npos ? text : text.substr(0, at + 1) + std::to_string(std::stoi(text.substr(at + 1)));
}

Axis Axis::over(std::string title, Scale scale, double low, double high, int most_ticks) {
  if (const double size = std::max(std::abs(low), std::abs(high)); high - low <= 1e-9 * size || size < 1e-300) {
    const double margin = size < 1e-300 ? 1 : 0.1 * size;
    low -= margin, high += margin;
    scale = Scale::linear;
  }
  return {std::move(title), scale, low, high, (scale == Scale::log ? decade_ticks : even_ticks)(low, high, most_ticks)};
}

Axis Axis::around(std::string title, Scale scale, double low, double high, int most_ticks) {
  constexpr double kMargin = 0.06;
  if (scale == Scale::log) {
    const double factor = std::pow(high / low, kMargin);
    return over(std::move(title), scale, low / factor, high * factor, most_ticks);
  }
  return over(std::move(title), scale, low - kMargin * (high - low), high + kMargin * (high - low), most_ticks);
}

double Axis::share(double value) const {
  return (scaled(scale, value) - scaled(scale, low)) / (scaled(scale, high) - scaled(scale, low));
}

Chart::Chart(int width, int height, Axis x, Axis y)
    : width_(width),
      height_(height),
      x_(std::move(x)),
      y_(std::move(y)),
      left_(26 + (y_.ticks.empty() ? 0 : label_width(std::ranges::max(y_.ticks, {}, label_width)))),
      right_(width - 14),
      top_(8),
      bottom_(height - 24 - kLabelHeight * x_.label_rows) {}

void Chart::add_curve(std::span<const Point> points, const std::string& style) {
  std::string path;
  std::string dots;
  for (const Point& point : points) {
    const double x = x_at(x_.share(point.x));
    const double y = y_at(y_.share(point.y));
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : ' ', x, y);
    if (!point.hint.empty()) {
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)", x, y,
                          html_text(point.hint));
    }
  }
  content_ += fmt::format(R"(<g class="curve" style="{}"><path d="{}"/>{}</g>)", style, path, dots);
}

void Chart::add_bars(std::span<const double> heights) {
  std::string path = fmt::format("M{} {}", left_, bottom_);
  const double width = (right_ - left_) / static_cast<double>(heights.size());
  for (const double height : heights) path += fmt::format("V{:.0f}h{:.2f}", y_at(y_.share(height)), width);
  content_ += fmt::format(R"(<path class="bars" d="{}V{}"/>)", path, bottom_);
}

std::string Chart::svg() const {
  std::string grid;
  std::string axes = fmt::format("M{} {}V{}H{}", left_, top_, bottom_, right_);
  std::string labels;
  std::vector<double> free_from(x_.label_rows);
  for (const Axis::Tick& tick : x_.ticks) {
    const double x = x_at(x_.share(tick.value));
    axes += fmt::format("M{:.0f} {}v4", x, bottom_);
    const double half = label_width(tick) / 2;
    const double middle = std::min(x, width_ - half);
    const auto row = std::ranges::find_if(free_from, [&](double from) { return from <= middle - half; });
    if (row == free_from.end()) continue;
    *row = middle + half + 4;
    labels +=
        fmt::format(R"(<text x="{:.0f}" y="{}">{}</text>)", middle,
                    bottom_ + 16 + kLabelHeight * static_cast<double>(row - free_from.begin()), html_text(tick.label));
  }
  for (const Axis::Tick& tick : y_.ticks) {
    const double y = y_at(y_.share(tick.value));
    grid += fmt::format("M{} {:.0f}H{}", left_, y, right_);
    labels += fmt::format(R"(<text class="y" x="{}" y="{:.0f}">{}</text>)", left_ - 5, y + 4, html_text(tick.label));
  }
  const auto title = [](const Axis& axis) {
    return html_text(axis.title) + (axis.scale == Axis::Scale::log ? " (log)" : "");
  };
  labels += fmt::format(R"(<text class="title" x="{:.0f}" y="{}">{}</text>)", x_at(0.5), height_ - 4, title(x_));
  labels += fmt::format(R"svg(<text class="title" transform="rotate(-90)" x="{:.0f}" y="12">{}</text>)svg", -y_at(0.5),
                        title(y_));
  return fmt::format(R"(<svg width="{0}" height="{1}" viewBox="0 0 {0} {1}"><path class="grid" d="{2}"/>{3})"
                     R"(<path class="axes" d="{4}"/>{5}</svg>)",
                     width_, height_, grid, content_, axes, labels);
}

}  // namespace tomobatch
