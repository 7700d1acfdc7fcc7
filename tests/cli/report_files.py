"""Reads results.csv and report.html back."""

import csv
from html.parser import HTMLParser


def results_table(directory):
    with (directory / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


class Report(HTMLParser):
    """`rows` are those of the opening table, and `marked` its (item, title) of each outlier. Each of `plots` has the
    `titles` of its axes, its `labels` with their (x, y), and its `curves` as lists of (x, y) in pixels."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.sources = "", [], []
        self.titles, self.rows, self.marked, self.plots = [], [], set(), []
        self.open = {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ["src", "href"]]
        self.open[tag] = attributes = dict(attributes)
        if tag == "tr" and "tbody" in self.open:
            self.rows.append({})
        elif tag == "td":
            self.title = self.titles[len(self.rows[-1])]
            self.rows[-1][self.title] = ""
            if "outlier" in attributes.get("class", ""):
                self.marked.add((self.rows[-1]["item"], self.title))
        elif tag == "svg" and "figure" in self.open:
            self.plots.append({"titles": [], "labels": [], "curves": []})
        elif tag == "path" and "g" in self.open:
            numbers = [float(number) for number in attributes["d"][1:].split()]
            self.plots[-1]["curves"].append(list(zip(numbers[::2], numbers[1::2], strict=True)))

    def handle_endtag(self, tag):
        self.open.pop(tag, None)

    def handle_data(self, text):
        self.text += text + "\n"
        if "th" in self.open:
            self.titles.append(text)
        elif "td" in self.open:
            self.rows[-1][self.title] += text
        elif (label := self.open.get("text")) and label.get("class") == "title":
            self.plots[-1]["titles"].append(text)
        elif label:
            self.plots[-1]["labels"].append((label.get("class", "x"), text, float(label["x"]), float(label["y"])))
