"""Time the playground in Chromium, on TREC with the default settings.

    make site && python benchmarks/playground.py [--site DIRECTORY]

TREC's training rows are given to the page as a CSV file. The clock runs in the browser, from the
click on Play, until the page's validation accuracy exceeds the target. The last model is scored
on the test rows that repeat no training row. A redraw is a change to a view's elements.
"""

import argparse
import csv
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cnnviz as viz

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
TARGET_ACCURACY, PLAY_SECONDS, TRIAL_COUNT = 80, 10, 3

# Plays for `seconds` and types a key. The result's times are in milliseconds.
PLAY_SCRIPT = """async ([seconds, targetAccuracy]) => {
    const get = id => document.getElementById(id), now = () => performance.now();
    const sleep = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
    const waitForPaint = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const result = {curves: 0, filters: 0, sentence: 0, target: null}, start = now();
    const observers = ["curves", "filters", "sentence"].map(id => {
        const observer = new MutationObserver(() => {
            result[id]++;
            if (parseFloat(get("validation-accuracy").textContent) > targetAccuracy)
                result.target ??= now() - start;
        });
        observer.observe(get(id), {childList: true, attributes: true, subtree: true});
        return observer;
    });
    get("play").click();
    await sleep(1000 * seconds);
    for (const observer of observers) observer.disconnect();
    result.status = `epoch ${get("epoch").textContent}. ${get("status").textContent}`;

    let eventTime = now();
    get("sentence-input").value = "Who wrote Zzyzx ?";
    get("sentence-input").dispatchEvent(new Event("input"));
    while (!/zzyzx/i.test(get("sentence").textContent)) await sleep(1);
    await waitForPaint();
    result.keystroke = now() - eventTime;

    eventTime = now();
    get("play").click();
    await waitForPaint();
    result.pause = now() - eventTime;
    return result;
}"""


def select_part(name):
    corpus = viz.load_corpus("trec")
    return corpus.take([row for row, part in enumerate(corpus.parts) if part == name])


def write_trec(path):
    corpus = select_part("train")
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("text", "label"), *zip(corpus.texts, corpus.labels, strict=True)]
        )


def run_trial(page):
    page.get_by_role("button", name="Reset").click()
    page.locator("#sentence-input").evaluate(
        "input => { input.value = 'How far is it from Denver to Aspen ?'; input.oninput(); }"
    )
    page.get_by_text("The weights are random").wait_for()
    page.wait_for_timeout(500)
    return page.evaluate(PLAY_SCRIPT, [PLAY_SECONDS, TARGET_ACCURACY])


def print_row(name, values):
    if None in values:
        print(f"| {name} | not reached |")
    else:
        print(f"| {name} | {statistics.median(values):.1f} ({min(values):.1f}–{max(values):.1f}) |")


def main():
    from tests.fixtures.lab import DEFAULT_VIEWPORT, open_browser
    from tests.fixtures.served import click_and_download, serve_site

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--site", type=Path, default=ROOT / "site")
    site = parser.parse_args().site.resolve()
    if not (site / "playground.html").exists():
        sys.exit(f"{site} has no playground.html. Run `make site` first.")
    with (
        tempfile.TemporaryDirectory() as directory,
        serve_site(site) as url,
        open_browser() as browser,
    ):
        write_trec(path := Path(directory, "trec.csv"))
        page, start = browser.new_page(viewport=DEFAULT_VIEWPORT), time.perf_counter()
        page.goto(f"{url}playground.html")
        page.locator("#curves svg").wait_for()
        ready_time = time.perf_counter()
        page.locator("#file").set_input_files(path)
        page.locator("#data-summary").get_by_text("Read as").wait_for()
        read_time = time.perf_counter()
        results = [run_trial(page) for _ in range(TRIAL_COUNT)]
        download = click_and_download(page.get_by_role("button", name="Save model"))
        evaluation = viz.evaluate(viz.load_classifier(download.path()), select_part("test"))
    print(f"Start-up: {ready_time - start:.1f} s. Reading TREC: {read_time - ready_time:.1f} s.")
    print(f"After {PLAY_SECONDS} s: {results[-1]['status']}")
    print(f"Its saved model: {evaluation.accuracy:.1%} on {evaluation.confusion.sum()} test rows.")
    print("| Measure | Median (range) |\n| --- | ---: |")
    seconds = [result["target"] and result["target"] / 1000 for result in results]
    print_row(f"Seconds to exceed {TARGET_ACCURACY}%", seconds)
    for view in ("curves", "filters", "sentence"):
        print_row(f"Redraws a second, {view}", [result[view] / PLAY_SECONDS for result in results])
    print_row("Pause painted, ms", [result["pause"] for result in results])
    print_row("Keystroke's picture painted, ms", [result["keystroke"] for result in results])


if __name__ == "__main__":
    main()
