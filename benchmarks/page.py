"""Time the site's widgets against the same ones in JupyterLab, and the site's start-up time.

    make site && python benchmarks/page.py [--site DIRECTORY] [--only moves|loading]

The clock is slider.py's, and runs in the browser. It starts at the input event, and is read when
the new picture is laid out, and again when it has been painted, which includes the wait for the
screen's next frame. No move is made twice. The page prefetches a slider's next step, so
jumps show its speed without that. The page and JupyterLab take turns, a tenth of a second apart.
"""

import argparse
import statistics
import sys
import tempfile
import time
import zlib
from pathlib import Path

from slider import HERE, build_timing_script

sys.path.insert(0, str(HERE.parent))
from tests.fixtures.lab import DEFAULT_VIEWPORT, open_browser, open_lab
from tests.fixtures.served import serve_site, wait_for_widget

MOVE_COUNT, WARM_UP_COUNT, LOAD_COUNT = 22, 2, 3
SLIDE = """{
    const input = area.querySelectorAll("input[type=range]")[1];
    input.stepUp(STEP);
    input.dispatchEvent(new Event("input"));
}"""
TYPE = """{
    const box = area.querySelector("input[type=text]");
    box.value += ", and I loved the last songs!".match(/ ?\\S/g)[move]; // a space draws nothing
    box.dispatchEvent(new Event("input"));
}"""
INITIAL_SENTENCE = "The plot is dull, but the acting is wonderful"  # as on the front page
CELLS = ["viz.explore()", f"viz.explore(viz.load_classifier('demo'), {INITIAL_SENTENCE!r})"]
CASES = {  # the widget's index, and the JavaScript action
    "Slider L, a step at a time": (0, SLIDE.replace("STEP", "1")),
    "Slider L, in jumps": (0, SLIDE.replace("STEP", "move % 2 ? 2 : -4")),
    "Keystroke, 10 to 16 words": (1, TYPE),
}


def time_moves(url):
    print("| Move | Until | Site ms | JupyterLab ms | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as directory, open_lab(directory) as lab:
        lab.run("import cnnviz as viz", *CELLS)
        page = lab.page.context.browser.new_page(viewport=DEFAULT_VIEWPORT)
        page.goto(url)
        for case, (widget_index, action) in CASES.items():
            areas, times = (
                (wait_for_widget(page, widget_index), lab.outputs.nth(widget_index + 1)),
                ([], []),
            )
            for area in areas:
                area.evaluate("area => area.scrollIntoView()")
            page.wait_for_timeout(1000)
            for move in range(MOVE_COUNT):
                for area, samples in zip(areas, times, strict=True):
                    painted = area.evaluate(build_timing_script(action), move)
                    samples.append((area.evaluate("area => area.laidOut"), painted))
                    page.wait_for_timeout(100)
            for column, event in enumerate(("laid out", "painted")):
                site_times, lab_times = (
                    [pair[column] for pair in samples[WARM_UP_COUNT:]] for samples in times
                )
                ratio = statistics.median(lab_times) / statistics.median(site_times)
                cells = " | ".join(map(format_median_range, (site_times, lab_times)))
                print(f"| {case} | {event} | {cells} | {ratio:.1f} |")


def time_loading(site, url):
    """Each load has an empty cache. The second widget is scrolled to once the first is live."""
    seconds, fetched = {}, {}
    with open_browser() as browser:
        for _ in range(LOAD_COUNT):
            with browser.new_context(viewport=DEFAULT_VIEWPORT) as context:
                page, request_urls = context.new_page(), []
                context.on(
                    "request",
                    lambda request, request_urls=request_urls: request_urls.append(request.url),
                )
                start = time.perf_counter()
                page.goto(f"{url}index.html", wait_until="commit")
                stages = {
                    "Static picture": page.locator(".widget :is(img, svg)").first.wait_for,
                    "Shape explorer live": lambda page=page: wait_for_widget(page),
                    "Sentence explorer live too": lambda page=page: wait_for_widget(page, 1),
                }
                for stage, wait in stages.items():
                    wait()
                    seconds.setdefault(stage, []).append(time.perf_counter() - start)
                    fetched[stage] = {n.removeprefix(url) for n in request_urls if url in n}
    print("| Front page | Seconds | MB fetched, compressed |\n| --- | ---: | ---: |")
    for stage, values in seconds.items():
        size = sum(len(zlib.compress((site / name).read_bytes())) for name in fetched[stage])
        print(f"| {stage} | {format_median_range(values)} | {size / 1e6:.1f} |")


def format_median_range(values):
    return f"{statistics.median(values):.1f} ({min(values):.1f}–{max(values):.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--site", type=Path, default=HERE.parent / "site")
    parser.add_argument("--only", choices=["moves", "loading"])
    options = parser.parse_args()
    if not (options.site / "index.html").exists():
        sys.exit(f"{options.site} holds no site. Run `make site` first.")
    with serve_site(options.site.resolve()) as url:
        if options.only != "loading":
            time_moves(url)
        if options.only != "moves":
            time_loading(options.site, url)


if __name__ == "__main__":
    main()
