"""The report's table of results and its plots."""

import shutil

import numpy as np
import pytest
import yaml
from harness import random_array
from report_files import Report, results_table


def add_sweep(work, keys):
    work.job_file.write_text(work.job_file.read_text() + yaml.safe_dump({"sweep": keys}))


def save_levels(work, levels):
    for number, level in enumerate(levels):
        work.save(f"in/s{number}.nii", np.full((3, 3, 3), level, "f4"))
    work.job("in/*.nii")


def test_bad_scans_stand_out_and_come_first(work):
    columns = np.arange(24)[:, None, None] - 11.5
    disc = np.sqrt(np.maximum(0, 64 - columns**2)) * np.ones((24, 1, 20))
    rng = np.random.default_rng(0)
    scans = [disc * rng.uniform(0.9, 1.1) + rng.normal(0, rng.uniform(0.09, 0.11), disc.shape) for _ in range(40)]
    scans[7] += rng.normal(0, 1, disc.shape)
    scans[19] = np.roll(scans[19], 3, axis=0)
    scans[33] *= 0.2
    for number, scan in enumerate(scans):
        work.save(f"in/s{number}.nii", scan.astype("f4"))
    (work.folder / "in/unreadable.nii").write_text("x")
    work.job("in/*.nii", [{"sirt": {"iterations": 30}}])
    work.run(status=1)
    report = Report(work.out / "report.html")
    assert {item for item, _ in report.marked} == {"s7", "s19", "s33"}
    assert {("s7", "residual"), ("s19", "residual"), ("s33", "mean")} <= report.marked
    assert report.rows[0]["item"] == "unreadable"
    assert {row["item"] for row in report.rows[1:4]} == {"s7", "s19", "s33"}
    assert "median absolute deviation" in report.text
    assert {tuple(plot["titles"]) for plot in report.plots} == {
        ("iteration", "residual (log)"),
        ("value", "% of voxels (root)"),
    }


@pytest.mark.parametrize(
    ("levels", "marked"),
    [
        ([1, 1, 1, 9], []),  # too few
        ([1, 1, 1, 1, 1.05], []),  # too close
        ([1, 1, 1, 1, 1.2], ["s4"]),
        ([8, 9, 10, 11, 17.3], []),  # 5 x 1.4826 = 7.41
        ([8, 9, 10, 11, 17.5], ["s4"]),
        ([1, 1, 1, 1, 1, np.nan], ["s5"]),
    ],
)
def test_outliers_follow_the_stated_rule(work, levels, marked):
    save_levels(work, levels)
    work.run()
    assert [item for item, title in Report(work.out / "report.html").marked if title == "mean"] == marked


def test_plots_stay_in_their_frames_whatever_the_values(work):
    ranges = [(0, 0), (5, 5), (-3e38, 3e38), (0, 1e-44), (1e7, 1e7 + 1), (-1, -1e-30), (np.nan, np.nan)]
    for number, ends in enumerate(ranges):
        work.save(f"in/{number}.nii", np.resize(np.float32(ends), (4, 4, 4)))
    work.job("in/*.nii")
    work.run()
    plots = Report(work.out / "report.html").plots
    assert len(plots) == len(ranges) - 1
    for plot in plots:
        values = [float(text) for axis, text, _, _ in plot["labels"] if axis == "x"]
        assert len(values) == len(set(values)) >= 2
        assert all(0 < x < 260 and 0 < y < 160 for _, _, x, y in plot["labels"])


def test_one_bright_voxel_marks_a_result_only_where_nothing_tells_more(work):
    for number in range(6):
        volume = random_array(16, 16, 16)
        volume[0, 0, 0] = 2 if number == 5 else 1
        work.save(f"in/s{number}.nii", volume)
    work.save("truth.nii", random_array(16, 16, 16, seed=1))
    for pipeline, marked in [([], {("s5", "max")}), ([{"compare": {"with": "truth.nii"}}], set())]:
        work.job("in/*.nii", pipeline)
        work.run("--overwrite")
        assert Report(work.out / "report.html").marked == marked


def test_outliers_are_found_within_each_combination(work):
    save_levels(work, [1, 1, 1, 1, 1, 2])
    work.job("in/*.nii", [{"multiply": {"by": 1}}])
    add_sweep(work, {"multiply.by": [1, 2, 100]})
    work.run()
    outliers = [row for row in Report(work.out / "report.html").rows if row["status"] == "outlier"]
    assert [(row["item"], row["multiply.by"]) for row in outliers] == [("s5", "1"), ("s5", "2"), ("s5", "100")]


def test_scores_are_plotted_against_each_swept_key(work):
    for seed in range(2):
        work.save(f"in/{seed}.nii", random_array(12, 12, 1, seed=seed) / 10)
    pipeline = [
        {"save": {"name": "truth"}},
        "project",
        {"noise": {"photons": 1}},
        "fbp",
        {"compare": {"with": "truth"}},
    ]
    work.job("in/*.nii", pipeline, {"angles": {"start": 0, "stop": 180, "count": 16}})
    add_sweep(work, {"noise.photons": [1000, 10, 100], "fbp.filter": ["ramp", "hann"]})
    work.run()
    plots = {tuple(plot["titles"]): plot for plot in Report(work.out / "report.html").plots}
    assert ("fbp.filter", "ssim") in plots
    plot = plots["noise.photons (log)", "psnr (dB)"]
    columns = {text: x for axis, text, x, _ in plot["labels"] if axis == "x"}
    assert list(columns) == ["10", "100", "1000"]
    assert columns["100"] == pytest.approx((columns["10"] + columns["1000"]) / 2, abs=1)
    # A label's baseline is 4 pixels below its value.
    height_of = np.poly1d(
        np.polyfit(*np.transpose([(float(t), y - 4) for a, t, _, y in plot["labels"] if a == "y"]), 1)
    )
    rows = results_table(work.out)
    for curve, name in zip(plot["curves"], ["ramp", "hann"], strict=True):
        for point, (photons, x) in zip(curve, columns.items(), strict=True):
            own = [float(row["psnr"]) for row in rows if (row["fbp.filter"], row["noise.photons"]) == (name, photons)]
            assert len(own) == 2
            assert point == pytest.approx((x, height_of(np.mean(own))), abs=1)


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("no chromedriver")
    options = webdriver.ChromeOptions()
    for flag in [
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
    ]:
        options.add_argument(f"--{flag}")
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as driver:
        yield driver


@pytest.mark.slow
def test_a_browser_sorts_by_any_column(work, browser):
    save_levels(work, [10, -2, 9, 1e-5, 100, 3, 4, 5, 6, 7, 8])
    work.save("in/<img src=x onerror=alert(1)>.nii", random_array(3, 3, 3) / 10 + 20)
    (work.folder / "in/s11.nii").write_text("x")
    work.run(status=1)
    browser.get((work.out / "report.html").as_uri())

    def after_click_on(title):
        browser.find_element("xpath", f"//th[.='{title}']").click()
        return [cell.text[:4] for cell in browser.find_elements("css selector", "tbody td:first-child")]

    rising = ["s1", "s3", "s5", "s6", "s7", "s8", "s9", "s10", "s2", "s0", "<img", "s4"]
    assert after_click_on("mean") == [*rising, "s11"]
    assert after_click_on("mean") == [*rising[::-1], "s11"]
    assert after_click_on("item") == ["<img", *(f"s{number}" for number in range(12))]
    assert browser.get_log("browser") == []
