#pragma once

#include <span>
#include <string>
#include <vector>

namespace tomobatch {

struct Axis {
  enum class Scale { linear, log, root };
  struct Tick {
    double value;
    std::string label;
  };

  std::string title;
  Scale scale = Scale::linear;
  double low = 0;
  double high = 1;
  std::vector<Tick> ticks;
  int label_rows = 1;  // of an x axis; a label that has room in none is left out

  /// From one finite value to another, with at most about `most_ticks` at round values between them.
  static Axis over(std::string title, Scale scale, double low, double high, int most_ticks);
  /// The same with a margin at both ends, so that no point lies on the frame.
  static Axis around(std::string title, Scale scale, double low, double high, int most_ticks);

  /// 0 at `low` and 1 at `high`.
  double share(double value) const;
};

/// A number as short as a tick's label must be: 1e-5, 0.25, 2e6.
std::string short_number(double value, int digits = 6);

/// A plot with labelled axes, as SVG that page.css styles.
class Chart {
 public:
  struct Point {
    double x;
    double y;
    std::string hint;  // a point that has one gets a dot, which shows it under the mouse
  };

  Chart(int width, int height, Axis x, Axis y);

  /// `style` is CSS.
  void add_curve(std::span<const Point> points, const std::string& style = "");
  /// Bars of equal width that fill the x axis.
  void add_bars(std::span<const double> heights);
  std::string svg() const;

 private:
  double x_at(double share) const { return left_ + share * (right_ - left_); }
  double y_at(double share) const { return bottom_ + share * (top_ - bottom_); }

  int width_;
  int height_;
  Axis x_;
  Axis y_;
  double left_;  // of the frame
  double right_;
  double top_;
  double bottom_;
  std::string content_;
};

}  // namespace tomobatch
