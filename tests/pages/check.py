"""Opens medspan's pages in Chromium, and its event files with TensorBoard. `make check-pages` runs this.

Usage: check.py MEDSPAN. CHROMIUM names the browser, if that is not `chromium` on the path.
Further arguments choose tests, as in `check.py MEDSPAN Sweep -k paper`.
"""

import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import unittest
from collections import Counter
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page, expect, sync_playwright
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

MEDSPAN = Path(sys.argv.pop(1)).resolve()
MODEL = Path(__file__).resolve().parents[1] / "fixtures/models/bert"
# A name may hold no slash. If any of these became markup, the page would have an <img>.
NAME = '"><img src=x onerror=alert(1)>&lt;'
TEXT = "</script><!--<script><img src=x onerror=alert(1)> 🤰🏽"
LABEL = "<img>"


def post(number: int, drug: str, prefix: str = "") -> str:
    text = f"{prefix}I took {drug} today {number}"
    start = len(prefix) + 7
    span = {"start": start, "end": start + len(drug), "label": LABEL if drug == "advil" else "DRUG"}
    return json.dumps({"id": f"{prefix}{number}", "text": text, "spans": [span]}) + "\n"


def project(sections: str, dev_posts: int) -> Path:
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    drugs = ["advil", "tylenol", "vitamin d", "zofran"]
    (folder / "train.jsonl").write_text("".join(post(n, drugs[n % 2]) for n in range(32)))
    dev = [post(n, drugs[n % 4], "" if n else TEXT) for n in range(dev_posts)]
    (folder / "dev.jsonl").write_text("".join(dev))
    data = f"data = {{ train = '{folder}/train.jsonl', dev = 'dev.jsonl' }}"
    (folder / "e.toml").write_text(f"name = '{NAME}'\n{data}\ndefaults.model = '{MODEL}'\n{sections}")
    return folder


def medspan(folder: Path, *args: str, status: int = 0) -> str:
    done = subprocess.run([MEDSPAN, *args], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout


def results(folder: Path) -> Any:
    return json.loads((folder / "results" / NAME / "results.json").read_text())


class InChromium(unittest.TestCase):
    def open(self, path: Path) -> Page:
        """The test fails if the page raises an error, logs one, opens a dialog or asks for anything."""
        chromium = self.enterContext(sync_playwright()).chromium.launch(
            executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")),
            args=["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
        )
        page = chromium.new_page()
        events: list[object] = []
        for kind in ["pageerror", "console", "dialog"]:
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: None if request.is_navigation_request() else events.append(request))
        self.addCleanup(lambda: self.assertEqual((page.locator("img").count(), events), (0, [])))
        page.goto(path.as_uri())
        return page


class Pages(InChromium):
    def test_the_report(self) -> None:
        # The last rate makes its runs fail, which leaves one ensemble incomplete.
        sections = f"""
            [[sweep]]
            name = '{NAME}'
            epochs = [1, 12]
            learning_rate = [1e-4, 1e-2, 1e30]
            [[sweep]]
            name = 'folds'
            folds = 2
            [[ensemble]]
            name = 'incomplete'
            of = ['{NAME}']
            method = 'mean'
            [[ensemble]]
            name = 'of {NAME}'
            of = ['folds']
            method = 'mean'
            [[table]]
            name = 'declared'
            caption = '{NAME}'
            rows = [{{ of = 'incomplete', labels = ['{NAME}'] }}]
        """
        folder = project(sections, dev_posts=8)
        medspan(folder, "run", "e.toml", status=3)
        runs = results(folder)["runs"]
        finished = [run for run in runs if run["state"] == "finished"]
        page = self.open(folder / "results" / NAME / "report.html")

        self.assertEqual(page.locator("h1").text_content(), NAME)
        self.assertEqual(page.locator("section").count(), 7)
        self.assertNotIn("tylenol", page.content())
        self.assertEqual(page.locator("#curves circle").count(), 2 * len(finished))
        self.assertEqual(page.locator("#timeline g").count(), len(finished))
        cells = [f"{run['dev']['strict']['f1']:.3f}" if run["dev"] else "failed" for run in runs[:6]]
        self.assertEqual(page.locator(".heat td").all_text_contents(), cells)

        table = page.locator("#scores table").first
        for descends in [True, False]:
            table.get_by_role("button", name="F1").first.click()
            column = [cell.split()[0] for cell in table.locator("td:nth-child(5)").all_text_contents()]
            figures = [cell for cell in column if cell != "-"]
            self.assertGreater(len(set(figures)), 1)
            self.assertEqual(column, sorted(figures, key=float, reverse=descends) + ["-"] * 3)

        table.get_by_text("folds-fold1").hover()
        self.assertEqual(page.locator("#curves .lit circle").count(), 2)
        page.fill("#filter", "FOLDS fold2")
        self.assertEqual(table.locator("tbody tr:visible td:first-child").count(), 1)
        self.assertEqual(page.locator("#curves g:not(.faded) circle").count(), 2)

    def test_the_error_analysis(self) -> None:
        folder = project("sweep = [{ name = 'a', epochs = 12, learning_rate = 1e-2 }]", dev_posts=240)
        medspan(folder, "run", "e.toml")
        strict = results(folder)["runs"][0]["dev"]["strict"]
        page = self.open(folder / medspan(folder, "errors", "e.toml", "a").strip())

        rows = [row.locator("td").all_text_contents() for row in page.locator("table").first.locator("tbody tr").all()]
        self.assertEqual([row[:2] for row in rows], [["Seen", "120"], ["Unseen", "120"], ["All", "240"]])
        self.assertEqual(rows[2][2:4], [str(strict["true_positives"]), f"{strict['recall']:.3f}"])

        page.check("[value=correct]")
        self.assertEqual(page.locator("article").count(), 100)
        page.click("#more")
        self.assertEqual(page.locator("article").count(), 200)
        first = page.locator("article .text").first
        self.assertEqual(first.text_content(), f"{TEXT}I took advil today 0")
        self.assertEqual("".join(first.locator("mark:not(.false_alarm)").all_text_contents()), "advil")

        page.uncheck("[value=false_alarm]")
        page.select_option("[name=seen]", "true")
        self.assertEqual(page.text_content("#count"), "120 posts match.")
        page.select_option("[name=label]", LABEL)
        self.assertEqual(page.text_content("#count"), "60 posts match.")
        page.fill("[name=words]", "today 236")
        self.assertEqual(page.locator("article code").all_text_contents(), ["236"])


# Fifteen runs. `plain` and the folds have a rate that is not in their names.
SWEEP = """
    defaults.epochs = 6
    sweep = [
        { name = 'grid', seed = [1, 2, 3], learning_rate = [3e-3, 1e-2], batch_size = [8, 32] },
        { name = 'plain', learning_rate = 1e-2, batch_size = 16 },
        { name = 'folds', learning_rate = 1e-2, batch_size = 16, folds = 2 },
    ]
    ensemble = [{ name = 'searched', of = ['grid'], method = 'weighted', search = { trials = 20, min = 1, max = 2, step = 1 } }]
    [[table]]
    name = 'mixed'
    columns = ['dev.strict.f1']
    rows = [{ of = 'grid-lr3e-3-batch32' }, { of = 'grid-lr0.01-batch8', labels = ['Ours'] }, { of = 'searched' }]
    [[table]]
    name = 'wide'
    transpose = true
    rows = [ROWS]
""".replace("ROWS", ", ".join(f"{{ of = 'grid-seed{n % 3 + 1}-lr0.01-batch8' }}" for n in range(16)))
PHONE = {"width": 390, "height": 800}


def is_on_top(target: Locator) -> bool:
    """Whether a reader sees both ends of it without scrolling."""
    return bool(
        target.evaluate("""target => {
            const { left, right, top, bottom } = target.getBoundingClientRect();
            return [left + 3, right - 3].every(x => target.contains(document.elementFromPoint(x, (top + bottom) / 2)));
        }""")
    )


def settle(page: Page) -> None:
    """Waits for what the page does on the frames after a change of size."""
    for _ in range(3):
        page.evaluate("new Promise(requestAnimationFrame)")


class Sweep(InChromium):
    folder: Path
    runs: list[Any]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = project(SWEEP, dev_posts=240)
        # The first post gets a mention of each type.
        dev = [json.loads(line) for line in (cls.folder / "dev.jsonl").read_text().splitlines()]
        dev[0] = {**json.loads(post(0, "advil")), "text": "I took advil tylenol"}
        dev[0]["spans"].append({"start": 13, "end": 20, "label": "DRUG"})
        (cls.folder / "dev.jsonl").write_text("".join(json.dumps(line) + "\n" for line in dev))
        medspan(cls.folder, "run", "e.toml")
        cls.runs = results(cls.folder)["runs"]

    def report(self) -> Page:
        return self.open(self.folder / "results" / NAME / "report.html")

    def errors(self, name: str = "plain") -> Page:
        return self.open(self.folder / medspan(self.folder, "errors", "e.toml", name).strip())

    def rows(self, table: Locator) -> list[list[str]]:
        return [row.locator("td").all_text_contents() for row in table.locator("tbody tr:visible").all()]

    def names(self, page: Page) -> set[str]:
        return {row[0].split()[0] for row in self.rows(page.locator("#scores table").first)}

    def leave_and_return(self, page: Page) -> None:
        page.goto("about:blank")
        page.go_back()

    def test_the_results_name_the_files_without_paths(self) -> None:
        expected = [["train", "train.jsonl", "32", "32"], ["dev", "dev.jsonl", "240", "241"]]
        self.assertEqual(self.rows(self.report().locator("#provenance table").first), expected)
        files = {path.name: path.read_text() for path in (self.folder / "results" / NAME).iterdir()}
        self.assertEqual([name for name, text in files.items() if self.folder.name in text], [])
        for name in ["results.json", "results.md", "results.tex"]:
            self.assertRegex(files[name], r"dev\.jsonl\D+240\D+241")

    def test_the_errors_name_their_experiment_and_files(self) -> None:
        page = self.errors("folds-fold1")
        self.assertEqual(page.text_content("h1"), f"Errors of folds-fold1 in {NAME}")
        self.assertEqual([row[1] for row in self.rows(page.locator("table").nth(1))], ["train.jsonl", "dev.jsonl"])

    def test_means_sort_among_single_scores(self) -> None:
        table = self.report().locator("#scores table").nth(2)
        self.assertEqual(["±" in row[1] for row in self.rows(table)], [True, True, False])
        # As a number 0.630 is written 0.63, which as text would sort below 0.594.
        table.evaluate("""table => ["0.611 ± 0.007", "0.594 ± 0.010", "0.630"].forEach(
            (text, row) => (table.tBodies[0].rows[row].cells[1].firstChild.data = text))""")
        for expected in [["0.630", "0.611", "0.594"], ["0.594", "0.611", "0.630"]]:
            table.get_by_role("button", name="F1").click()
            self.assertEqual([row[1][:5] for row in self.rows(table)], expected)

    def test_a_filtered_run_keeps_the_pointer_on_its_dot(self) -> None:
        page = self.report()
        for run in self.runs:
            page.fill("#filter", run["name"])
            dots = page.locator("#curves g:not(.faded) circle")
            self.assertEqual(dots.count(), 2)
            for dot in dots.all():
                title = dot.evaluate("""dot => {
                    dot.scrollIntoView({ block: "center" });
                    const { x, y, width, height } = dot.getBoundingClientRect();
                    return document.elementFromPoint(x + width / 2, y + height / 2).closest("g").firstChild.textContent;
                }""")
                self.assertEqual(title.split(":")[0], f"{run['name']}\nkept epoch {run['kept_epoch'] + 1}")

    def test_every_row_is_on_the_screen(self) -> None:
        page = self.report()
        table = page.locator("#scores table").first
        self.assertEqual(len(self.rows(table)), 17)
        table.locator("tbody tr").first.evaluate("row => scrollTo(0, row.getBoundingClientRect().top)")
        settle(page)
        page.evaluate("scrollBy(0, 100)")
        self.assertTrue(is_on_top(table.locator("td").last))
        self.assertTrue(is_on_top(table.locator("th").last))

    def test_every_row_and_column_is_on_paper(self) -> None:
        page = self.report()
        tables = [table.text_content() or "" for table in page.locator(".sortable td").all()]
        figures = Counter(figure for text in tables for figure in re.findall(r"\d\.\d{3}\b", text))
        self.assertGreater(figures.total(), 500)
        for size in [page.viewport_size, PHONE]:
            page.set_viewport_size(size)
            paper = subprocess.run(
                ["pdftotext", "-", "-"], input=page.pdf(format="A4"), capture_output=True, check=True
            )
            self.assertEqual(figures - Counter(re.findall(r"\d\.\d{3}\b", paper.stdout.decode())), Counter())
        self.assertEqual(page.locator("details[open]").count(), 0)

    def test_the_reports_filter_holds_after_back_and_forward(self) -> None:
        page = self.report()
        rows = page.locator("#scores table").first.locator("tbody tr:visible")
        page.fill("#filter", "folds")
        self.leave_and_return(page)
        expect(page.locator("#filter")).to_have_value("folds")
        expect(rows).to_have_count(2)
        page.click("nav a[href='#curves']")
        page.fill("#filter", "plain")
        for go in [page.go_back, page.go_forward]:
            go()
            settle(page)
            expect(rows).to_have_count({"folds": 2, "plain": 1}[page.input_value("#filter")])

    def test_the_errors_filters_hold_after_back(self) -> None:
        page = self.errors()
        page.check("[value=correct]")
        page.fill("[name=words]", "today 236")
        self.leave_and_return(page)
        expect(page.locator("[name=words]")).to_have_value("today 236")
        expect(page.locator("article code")).to_have_text(["236"])

    def test_typing_leaves_the_page_where_it_is(self) -> None:
        page = self.report()
        page.click("nav a[href='#curves']")
        heading = page.locator("#curves h2")
        before = heading.bounding_box()["y"]
        page.locator("#filter").evaluate("field => field.focus({ preventScroll: true })")
        for key in "grid seed1 x":
            page.keyboard.type(key)
            settle(page)
            self.assertAlmostEqual(heading.bounding_box()["y"], before, delta=2)

    def test_the_filter_goes_by_settings_in_tables_and_charts_alike(self) -> None:
        page = self.report()

        def having(**settings: float) -> set[str]:
            return {run["name"] for run in self.runs if settings.items() <= run["settings"].items()}

        in_an_id = next(found for run in self.runs for found in re.findall(r"\d[a-f]\d[a-f]", run["id"]))
        for words, expected in [
            ("1e-2", having(learning_rate=0.01)),
            ("32", having(batch_size=32)),
            ("Seed = 2 0.003", having(seed=2, learning_rate=3e-3)),
            ("ours", having(learning_rate=0.01, batch_size=8)),
            (in_an_id, set()),
        ]:
            with self.subTest(words):
                page.fill("#filter", words)
                self.assertEqual(self.names(page), expected)
                for section in ["curves", "precision", "timeline"]:
                    titles = page.locator(f"#{section} g:not(.faded) > title").all_text_contents()
                    self.assertEqual({title.split("\n")[0] for title in titles}, expected)
                self.assertEqual(page.locator("#provenance tr[data-of]:not([hidden])").count(), 2 * len(expected))
                self.assertEqual(
                    page.text_content("#count"), f"{len(expected)} of 16 match" if expected else "Nothing matches"
                )

        for words, weights, cells in [("searched", 12, 0), ("grid-seed1-lr0.01-batch8", 1, 1)]:
            page.fill("#filter", words)
            self.assertEqual(page.locator("#weights tr:not(.faded)").count(), weights)
            self.assertEqual(page.locator(".heat td:not(.faded)").count(), cells)
        page.fill("#filter", "plain drug")
        page.get_by_text("Scores by type").click()
        by_type = self.rows(page.locator("#scores details table").first)
        self.assertEqual([row[1:3] + row[-2:-1] for row in by_type], [["dev", "DRUG", "181"]])

    def test_the_heat_map_shows_means_over_seeds(self) -> None:
        cells = [[run["dev"]["strict"]["f1"] for run in self.runs[cell:12:4]] for cell in range(4)]
        expected = [f"{statistics.mean(cell):.3f} ± {statistics.stdev(cell):.3f}" for cell in cells]
        self.assertEqual(self.report().locator(".heat td").all_text_contents(), expected)

    def test_a_phone_shows_names_with_scores_and_hides_no_heading(self) -> None:
        page = self.report()
        for size in [{"width": 800, "height": 600}, PHONE]:
            page.set_viewport_size(size)
            settle(page)
            for section in ["curves", "scores"]:
                page.click(f"nav a[href='#{section}']")
                self.assertTrue(is_on_top(page.locator(f"#{section} h2")))
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), PHONE["width"])
        cells = page.locator("#scores tbody tr").first.locator("td")
        for score in [cells.nth(4), cells.last]:
            score.scroll_into_view_if_needed()
            self.assertEqual([is_on_top(cells.first), is_on_top(score)], [True, True])

    def test_the_dark_theme_reaches_the_charts_but_not_paper(self) -> None:
        page = self.report()
        label = page.locator("#curves text").first
        light = label.evaluate("label => getComputedStyle(label).fill")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).not_to_have_css("background-color", "rgb(255, 255, 255)")
        expect(label).not_to_have_css("fill", light)
        page.emulate_media(media="print")
        expect(label).to_have_css("fill", light)

    def test_only_the_chosen_errors_are_marked_and_a_new_list_starts_at_its_top(self) -> None:
        page = self.errors()
        page.check("[value=correct]")
        first = page.locator("article").first
        marks = first.locator("mark")
        self.assertEqual(marks.count(), 2)
        page.locator("article").last.scroll_into_view_if_needed()
        page.select_option("[name=label]", LABEL)
        self.assertTrue(is_on_top(first.locator("code")))
        self.assertEqual(marks.all_text_contents(), ["advil"])
        verdict = marks.evaluate("mark => getComputedStyle(mark, '::after').content")
        self.assertEqual(verdict, json.dumps(first.locator("li b").text_content()))


def curve(reader: EventAccumulator, tag: str) -> list[tuple[int, float]]:
    reader.Reload()
    points = reader.Tensors(tag) if tag in reader.Tags()["tensors"] else []
    return [(point.step, make_ndarray(point.tensor_proto).item()) for point in points]


class TensorBoard(unittest.TestCase):
    def test_curves_are_live_and_survive_a_stop_and_a_kill(self) -> None:
        epochs, steps_per_epoch = 200, 4
        sweep = f"sweep = [{{ name = 'a', epochs = {epochs}, batch_size = 8, learning_rate = 1e-2, warmup = 0.0 }}]"
        folder = project(sweep, dev_posts=4)
        events = folder / "store/tensorboard" / NAME / "a"
        live = EventAccumulator(str(events), size_guidance={"tensors": 0})

        def run_until(count: int, ending: signal.Signals) -> int:
            with subprocess.Popen([MEDSPAN, "run", "e.toml"], cwd=folder, stderr=subprocess.DEVNULL) as job:
                while not events.exists() or len(curve(live, "dev/strict_f1")) < count:
                    self.assertIsNone(job.poll())
                    # The job stands still while its events are read, or it could finish first.
                    job.send_signal(signal.SIGCONT)
                    time.sleep(0.01)
                    job.send_signal(signal.SIGSTOP)
                job.send_signal(ending)
                job.send_signal(signal.SIGCONT)
            return job.returncode

        # The stop saves. The kill does not, so the last job trains some steps again.
        self.assertEqual(run_until(2, signal.SIGTERM), 75)
        self.assertEqual(run_until(len(curve(live, "dev/strict_f1")) + 3, signal.SIGKILL), -9)
        medspan(folder, "run", "e.toml")
        self.assertEqual(len(list(events.iterdir())), 3)

        recorded = results(folder)["runs"][0]["epochs"]
        steps = epochs * steps_per_epoch
        for reader in [live, EventAccumulator(str(events), size_guidance={"tensors": 0})]:
            for tag, key in [("dev/strict_f1", "strict_f1"), ("train/epoch_loss", "train_loss")]:
                points = curve(reader, tag)
                self.assertEqual([step for step, _ in points], list(range(steps_per_epoch, steps + 1, steps_per_epoch)))
                for (_, value), epoch in zip(points, recorded, strict=True):
                    self.assertAlmostEqual(value, epoch[key], places=5)
            for tag in ["train/loss", "train/texts_per_second", "train/learning_rate"]:
                self.assertEqual(curve(reader, tag)[-1][0], steps)
            for step, rate in curve(reader, "train/learning_rate"):
                self.assertAlmostEqual(rate, 1e-2 * (steps - step + 1) / steps)

        # Another training under the same name replaces the curves.
        medspan(folder, "run", "e.toml", "--set", "epochs=1")
        self.assertEqual(len(curve(EventAccumulator(str(events)), "dev/strict_f1")), 1)


if __name__ == "__main__":
    unittest.main()
