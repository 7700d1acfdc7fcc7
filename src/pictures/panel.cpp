#include "pictures/panel.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cereal/external/base64.hpp>

#include "core/text.hpp"
#include "io/result_file.hpp"
#include "pictures/colours.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostPictures = 4;
constexpr std::uint64_t kMostHeldBytes = 2 << 20;
constexpr Index kChartHeight = 100;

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

std::string figure(const std::string& content, const std::string& caption) {
  return fmt::format("<figure>{}<figcaption>{}</figcaption></figure>", content, html_text(caption));
}

std::string image(const Picture& picture, const std::string& caption) {
  const std::string png = encode_png(picture);
  return figure(fmt::format(R"(<img loading="lazy" alt="{}" src="data:image/png;base64,{}">)", html_text(caption),
                            cereal::base64::encode(reinterpret_cast<const unsigned char*>(png.data()), png.size())),
                caption);
}

/// `heights` run from 0 to 1.
std::string chart(const std::vector<double>& heights, bool filled, const std::string& caption) {
  const auto y = [](double height) { return std::lround(kChartHeight * (1 - height)); };
  std::string path = fmt::format("M0 {}", filled ? kChartHeight : y(heights[0]));
  for (std::size_t i = filled ? 0 : 1; i < heights.size(); ++i)
    path += filled ? fmt::format("V{}h1", y(heights[i])) : fmt::format(" {} {}", i, y(heights[i]));
  if (filled) path += fmt::format("V{}", kChartHeight);
  return figure(fmt::format(R"(<svg class="{}" viewBox="0 0 {} {}" preserveAspectRatio="none"><path d="{}"/></svg>)",
                            filled ? "bars" : "curve", heights.size() - (filled ? 0 : 1), kChartHeight, path),
                caption);
}

std::string residual_chart(std::vector<double> norms, Index points) {
  norms.erase(std::ranges::find_if(norms, [](double norm) { return !std::isfinite(norm); }), norms.end());
  if (norms.size() < 2) return "";
  const double most = std::max<double>(std::ranges::max(norms), FLT_MIN);
  const double least = std::clamp(std::ranges::min(norms), 1e-9 * most, 0.5 * most);
  std::vector<double> heights(std::min<Index>(points, std::ssize(norms)));
  for (std::size_t i = 0; i < heights.size(); ++i)
    heights[i] = std::log(std::max(least, norms[i * (norms.size() - 1) / (heights.size() - 1)]) / least) /
                 std::log(most / least);
  return chart(heights, false,
               fmt::format("residual, {:.3g} to {:.3g} in {}", norms.front(), norms.back(),
                           count_of(std::ssize(norms) - 1, "iteration")));
}

/// By the square root, or the air would dwarf all else.
std::string histogram_chart(const std::vector<double>& counts, Index bars, const std::string& title, double low,
                            double high) {
  const Index each = ceil_div(std::ssize(counts), bars);
  std::vector<double> heights(ceil_div(std::ssize(counts), each));
  for (Index bin = 0; bin < std::ssize(counts); ++bin) heights[bin / each] += counts[bin];
  const double most = std::max(1.0, std::ranges::max(heights));
  for (double& height : heights) height = std::sqrt(height / most);
  return chart(heights, true, fmt::format("{}, {:.4g} to {:.4g}", title, low, high));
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

std::string pictures_of(const InputFile& data, const ResultInfo& result, const fs::path& folder, Index side) {
  std::string html;
  for (const std::string& name : std::span(result.pictures).first(std::min(kMostPictures, result.pictures.size()))) {
    if (const std::optional<Picture> picture = decode_png(read_file(folder / name).value_or("")))
      html += image(shrink(*picture, 4 * side, 3 * side / 2), name);
  }
  if (!html.empty()) return html;
  PlaneCutter cutter(data.array, data.spacing, result.holds_projections ? Domain::projections : Domain::volume);
  const std::vector<Plane> planes = cutter.middle_planes({}, side);
  const Interval<double> range = range_of(planes);
  std::vector<Picture> pictures;
  pictures.reserve(planes.size());
  for (const Plane& plane : planes) pictures.push_back(paint(plane, Colormap::grey, range));
  return image(arrange(pictures, 3, 2), planes.size() > 1 ? "middle planes" : "the image");
}

}  // namespace

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

Index panel_side_for(Index items) { return items <= 100 ? 160 : items <= 1000 ? 64 : 32; }

std::string make_panel(const fs::path& result_path, InputFile data, const fs::path& folder, Index side) {
  const ResultInfo result = read_result(result_path);
  if (data.array.end_offset() - data.array.offset <= kMostHeldBytes)
    data.array.open_values = [held = HeldBytes(data.array)] { return std::make_unique<HeldBytes>(held); };
  const Index bars = std::min<Index>(side, 64);

  std::vector<std::string> facts{
      fmt::to_string(fmt::join(data.shape, " x ")),
      fmt::format("min {:.4g}, max {:.4g}, mean {:.4g}", result.min, result.max, result.mean)};
  if (!result.centers.empty()) facts.push_back(fmt::format("center {}", fmt::join(result.centers, ", ")));
  for (const auto& [name, score] : result.scores) facts.push_back(fmt::format("{} {:.4g}", name, score));
  std::string html = fmt::format("<p>{}</p>", html_text(join(facts, " · ")));
  for (const std::string& warning : result.warnings)
    html += fmt::format(R"(<p class="warning">{}</p>)", html_text(warning));

  html += pictures_of(data, result, folder, side) + residual_chart(read_middle_line(result_path, "residual"), bars);
  const std::vector<double> before = read_middle_line(result_path, "equalize/histogram");
  const std::vector<double> edges = before.empty() ? before : read_middle_line(result_path, "equalize/edges");
  if (!before.empty() && !edges.empty())
    html += histogram_chart(before, bars, "histogram before", edges.front(), edges.back());
  return html + histogram_chart(sampled_histogram(data.array, bars, result), bars,
                                before.empty() ? "histogram" : "histogram after", result.min, result.max);
}

}  // namespace tomobatch
