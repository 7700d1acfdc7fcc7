#include "report/panel.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "pictures/colours.hpp"
#include "report/chart.hpp"
#include "report/html.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostPictures = 4;
constexpr std::uint64_t kMostHeldBytes = 2 << 20;
constexpr int kPanelChartWidth = 260;
constexpr int kPanelChartHeight = 160;  // that of the pictures in page.css

/// A small image in one read, in place of one for each line that a panel samples.
class HeldBytes final : public ByteSource {
 public:
  explicit HeldBytes(const StoredArray& array)
      : path_(array.path),
        offset_(array.offset),
        bytes_(std::make_shared<std::vector<std::byte>>(array.end_offset() - offset_)) {
    array.open()->read(offset_, *bytes_);
  }

  const fs::path& path() const override { return path_; }
  bool is_compressed() const override { return false; }
  void verify() override {}
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    std::copy_n(&(*bytes_)[offset - offset_], to.size(), to.begin());
    return to.size();
  }

 private:
  fs::path path_;
  std::uint64_t offset_;
  std::shared_ptr<std::vector<std::byte>> bytes_;
};

std::string image(const Picture& picture, const std::string& caption) {
  return html_figure(fmt::format(R"(<img loading="lazy" alt="{}" src="data:image/png;base64,{}">)", html_text(caption),
                                 base64_of(encode_png(picture))),
                     caption);
}

std::string residual_chart(std::vector<double> norms, Index most_points) {
  norms.erase(std::ranges::find_if(norms, [](double norm) { return !std::isfinite(norm); }), norms.end());
  if (norms.size() < 2) return "";
  const Index iterations = std::ssize(norms) - 1;
  const double most = std::max<double>(std::ranges::max(norms), FLT_MIN);
  const double least = std::clamp(std::ranges::min(norms), 1e-9 * most, 0.5 * most);
  std::vector<Chart::Point> points(std::min(most_points, iterations + 1));
  for (Index i = 0; i < std::ssize(points); ++i) {
    const Index iteration = i * iterations / (std::ssize(points) - 1);
    points[i] = {static_cast<double>(iteration), std::max(least, norms[iteration])};
  }
  Chart chart(kPanelChartWidth, kPanelChartHeight,
              Axis::over("iteration", Axis::Scale::linear, 0, static_cast<double>(iterations),
                         static_cast<int>(std::min<Index>(5, iterations))),
              Axis::around("residual", Axis::Scale::log, least, most, 5));
  chart.add_curve(points);
  return html_figure(chart.svg(), fmt::format("middle slice: {:.3g} to {:.3g} in {}", norms.front(), norms.back(),
                                              count_of(iterations, "iteration")));
}

/// How well each weight that tv tried predicts the views that it held out.
std::string weight_chart(const fs::path& result_path, double chosen) {
  const std::vector<double> weights = read_middle_line(result_path, "tv/weights");
  const std::vector<double> misses = read_middle_line(result_path, "tv/misses");
  std::vector<Chart::Point> points;
  for (std::size_t i = 0; i < std::min(weights.size(), misses.size()); ++i) {
    if (weights[i] > 0 && misses[i] > 0 && std::isfinite(weights[i] + misses[i]))
      points.push_back({weights[i], misses[i], fmt::format("weight {:.3g}: miss {:.4g}", weights[i], misses[i])});
  }
  if (points.size() < 2) return "";
  const auto [least, most] = std::ranges::minmax(points, {}, &Chart::Point::y);
  const Axis y = Axis::around("miss", Axis::Scale::linear, least.y, std::max(most.y, 1.01 * least.y), 5);
  Chart chart(kPanelChartWidth, kPanelChartHeight,
              Axis::around("weight", Axis::Scale::log, points.front().x, points.back().x, 5), y);
  chart.add_curve(points);
  const double x = std::clamp(chosen, points.front().x, points.back().x);
  chart.add_curve(std::vector<Chart::Point>{{x, y.low}, {x, y.high}}, "stroke-dasharray:3 3");
  return html_figure(chart.svg(), fmt::format("held-out views: weight {:.3g} chosen", chosen));
}

/// By the square root, or the air would dwarf all else.
std::string histogram_chart(const std::vector<double>& counts, Index bars, const std::string& title, double low,
                            double high) {
  const double all = std::reduce(counts.begin(), counts.end());
  if (all == 0 || !std::isfinite(high - low)) return "";
  const Index each = ceil_div(std::ssize(counts), bars);
  std::vector<double> percents(ceil_div(std::ssize(counts), each));
  for (Index bin = 0; bin < std::ssize(counts); ++bin) percents[bin / each] += 100 * counts[bin] / all;
  const double most = std::ranges::max(percents);
  Axis shares{"% of voxels (root)", Axis::Scale::root, 0, most};
  for (const double share : {0.0, most / 9, 4 * most / 9, most})
    shares.ticks.push_back({share, short_number(share, share < 10 ? 1 : share < 99 ? 2 : 3)});
  Chart chart(kPanelChartWidth, kPanelChartHeight, Axis::over("value", Axis::Scale::linear, low, high, 5), shares);
  chart.add_bars(percents);
  return html_figure(chart.svg(), fmt::format("{}, {:.4g} to {:.4g}", title, low, high));
}

/// Of lines that are spread over the first volume.
std::vector<double> sampled_histogram(const StoredArray& array, Index bars, const ResultInfo& result) {
  const Binning binning = Binning::over(result.min, result.max, static_cast<int>(bars));
  const Index planes = std::min(array.sizes[2], bars / 2);
  const Index lines = std::min(array.sizes[1], bars / 2);
  const Index colours = std::min<Index>(3, channels_of(array.pixel));
  const Index step = std::max<Index>(1, array.sizes[0] / bars) * channels_of(array.pixel);
  ValueReader reader(array);
  std::vector<double> counts(bars);
  for (Index i = 0; i < planes * lines; ++i) {
    const std::array<Index, 3> first{0, (2 * (i % lines) + 1) * array.sizes[1] / (2 * lines),
                                     (2 * (i / lines) + 1) * array.sizes[2] / (2 * planes)};
    const std::vector<float> values = reader.read(0, first, array.sizes[0]);
    for (Index at = 0; at < std::ssize(values); at += step) {
      for (Index channel = 0; channel < colours; ++channel)
        counts[binning.bin_of(values[at + channel])] += is_finite(values[at + channel]) ? 1 : 0;
    }
  }
  return counts;
}

std::string previews_of(const ResultInfo& result, const fs::path& folder, Index side) {
  std::string html;
  for (const std::string& name : std::span(result.pictures).first(std::min(kMostPictures, result.pictures.size()))) {
    if (const std::optional<Picture> picture = decode_png(read_file(folder / name).value_or("")))
      html += image(shrink(*picture, 4 * side, 3 * side / 2), name);
  }
  return html;
}

std::string middle_planes_of(const InputFile& data, const ResultInfo& result, Index side) {
  PlaneCutter cutter(data.array, data.spacing, result.holds_projections ? Domain::projections : Domain::volume);
  const std::vector<Plane> planes = cutter.middle_planes({}, side);
  const Interval<double> range = range_of(planes);
  std::vector<Picture> pictures;
  pictures.reserve(planes.size());
  for (const Plane& plane : planes) pictures.push_back(paint(plane, Colormap::grey, range));
  return image(arrange(pictures, 3, 2), planes.size() > 1 ? "middle planes" : "the image");
}

std::string text_of_panel(const ResultInfo& result, const InputFile& data) {
  std::vector<std::string> facts{
      fmt::to_string(fmt::join(data.shape, " x ")),
      fmt::format("min {:.4g}, max {:.4g}, mean {:.4g}", result.min, result.max, result.mean)};
  if (!result.centers.empty()) facts.push_back(fmt::format("center {:.6g}", fmt::join(result.centers, ", ")));
  if (result.weight) facts.push_back(fmt::format("weight {:.4g}", *result.weight));
  for (const auto& [name, score] : result.scores) facts.push_back(fmt::format("{} {:.4g}", name, score));
  std::string html = html_paragraph("note", join(facts, " · "));
  for (const std::string& warning : result.warnings) html += html_paragraph("warning", warning);
  return html;
}

}  // namespace

Index panel_side_for(Index items) { return items <= 100 ? 160 : items <= 1000 ? 64 : 32; }

std::string make_panel(const fs::path& result_path, const ResultInfo& result, InputFile data, const fs::path& folder,
                       Index side) {
  if (data.array.end_offset() - data.array.offset <= kMostHeldBytes)
    data.array.open_values = [held = HeldBytes(data.array)] { return std::make_unique<HeldBytes>(held); };
  const Index bars = std::min<Index>(side, 64);

  const std::string previews = previews_of(result, folder, side);
  std::string html = text_of_panel(result, data);
  html += previews.empty() ? middle_planes_of(data, result, side) : previews;
  html += residual_chart(read_middle_line(result_path, "residual"), bars);
  if (result.weight) html += weight_chart(result_path, *result.weight);
  const std::vector<double> before = read_middle_line(result_path, "equalize/histogram");
  const std::vector<double> edges = before.empty() ? before : read_middle_line(result_path, "equalize/edges");
  if (!before.empty() && !edges.empty())
    html += histogram_chart(before, bars, "histogram before", edges.front(), edges.back());
  return html + histogram_chart(sampled_histogram(data.array, bars, result), bars,
                                before.empty() ? "histogram" : "histogram after", result.min, result.max);
}

}  // namespace tomobatch
