#include "report/report_page.hpp"

#include <fmt/format.h>
#include <page_assets.hpp>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "report/html.hpp"
#include "report/report_table.hpp"
#include "report/sweep_plots.hpp"

namespace tomobatch {
namespace {

// A browser lays out nothing of a closed section, and its search still finds what is in there.
constexpr std::size_t kItemsInSection = 100;

constexpr std::string_view kStart = "<!doctype html>\n<meta name=\"generator\" content=\"tomobatch\">\n";

/// Appends in large pieces.
class Page {
 public:
  explicit Page(const fs::path& path) : file_(path, File::Mode::create) { file_.resize(0); }

  void add(std::string_view html) {
    constexpr std::size_t kPiece = 1 << 16;
    if ((pending_ += html).size() > kPiece) flush();
  }
  void flush() {
    file_.write(written_, std::as_bytes(std::span(pending_)));
    written_ += std::exchange(pending_, "").size();
  }

 private:
  File file_;
  std::string pending_;
  std::uint64_t written_ = 0;
};

std::string head_of(const std::string& title) {
  std::string digest;
  for (std::size_t at = 0; at < kPageScriptSha256.size(); at += 2)
    digest += static_cast<char>(std::stoi(std::string(kPageScriptSha256.substr(at, 2)), nullptr, 16));
  return fmt::format(R"({0}<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{1}'">
<meta name="viewport" content="width=device-width">
<style>{2}</style>
<title>{3}</title>
<h1>{3}</h1>
)",
                     kStart, base64_of(digest), kPageStyle, html_text(title));
}

std::string summary_of(std::span<const ResultRow> rows, const Outliers& outliers) {
  std::map<std::string, long long> counts;
  double seconds = 0;
  for (const ResultRow& row : rows) ++counts[row.index->status], seconds += row.index->seconds;
  std::string text = fmt::format("{} of {} done", counts["done"], count_of(std::ssize(rows), "result"));
  for (const char* status : {"failed", "unfinished"})
    text += counts[status] > 0 ? fmt::format(", <b>{} {}</b>", counts[status], status) : "";
  if (const auto marked = std::ranges::count_if(outliers, [](const auto& own) { return !own.empty(); }); marked > 0)
    text += fmt::format(", <b>{}</b>", count_of(marked, "outlier"));
  return fmt::format("<p>{}; {} of work.</p>\n", text, format_duration(seconds));
}

std::vector<std::size_t> order_of_concern(std::span<const ResultRow> rows, const Outliers& outliers) {
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t row) {
    const IndexRow& index = *rows[row].index;
    return index.is_done() ? (outliers[row].empty() ? 3 : 2) : index.error.empty() ? 1 : 0;
  });
  return order;
}

void add_panels(Page& page, std::span<const ResultRow> rows, std::span<const std::size_t> order,
                const std::function<std::string(std::size_t row)>& panel_of) {
  page.add("<h2>Each result</h2>\n");
  const bool has_sections = rows.size() > kItemsInSection;
  for (std::size_t first = 0; first < order.size(); first += kItemsInSection) {
    const std::span section = order.subspan(first, std::min(kItemsInSection, order.size() - first));
    if (has_sections) {
      const IndexRow& start = *rows[section.front()].index;
      page.add(fmt::format("<details{}><summary>{} to {}{}</summary>\n", first == 0 ? " open" : "",
                           html_text(start.name), html_text(rows[section.back()].index->name),
                           start.is_done() ? "" : " (not all done)"));
    }
    for (const std::size_t row : section) {
      const IndexRow& index = *rows[row].index;
      page.add(fmt::format("<article id=\"r{}\"><h3>{}<small>{}</small></h3>", row, html_text(index.name),
                           index.is_done() ? "done in " + format_duration(index.seconds) : index.status));
      if (index.is_done()) page.add(panel_of(row));
      if (!index.error.empty()) page.add(html_paragraph("error", index.error));
      page.add("</article>\n");
    }
    if (has_sections) page.add("</details>\n");
  }
}

}  // namespace

void write_report(const fs::path& path, const std::string& title, std::span<const ResultRow> rows,
                  const std::vector<std::string>& warnings,
                  const std::function<std::string(std::size_t row)>& panel_of) {
  const Outliers outliers = find_outliers(rows);
  const std::vector<std::size_t> order = order_of_concern(rows, outliers);
  Page page(path);
  page.add(head_of(title) + summary_of(rows, outliers));
  add_report_table(rows, order, outliers, [&](std::string_view html) { page.add(html); });
  page.add(fmt::format("<script>{}</script>\n", kPageScript));
  page.add(html_paragraph("note", "Click a title to sort, and an item to see its pictures. " +
                                      outlier_rule(!rows.empty() && !rows[0].swept.empty())));
  for (const std::string& warning : warnings) page.add(html_paragraph("warning", warning));
  page.add(sweep_plots(rows));
  add_panels(page, rows, order, panel_of);
  page.flush();
}

bool is_report(const fs::path& path) {
  std::string start(kStart.size(), '\0');
  File(path, File::Mode::read).read_some(0, std::as_writable_bytes(std::span(start)));
  return start == kStart;
}

}  // namespace tomobatch
