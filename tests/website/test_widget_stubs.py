"""The page's ipywidgets stubs and its prefetcher, against the real ipywidgets."""

import json
import random
import subprocess
import sys

import cnnviz as viz
from cnnviz.widgets.controls import walk_controls
from cnnviz.widgets.lessons import explore_window
from tests.fixtures import ROOT

REPLAY_SCRIPT = """
import json, sys
from website.page import widget_stubs
widget_stubs.install_stubs()
import cnnviz as viz
from cnnviz.widgets.lessons import explore_window
from website.page.prefetch import Prefetcher
prefetcher = Prefetcher()
for call, actions in json.load(sys.stdin):
    panel = eval(call)
    for action in actions:
        prefetcher.apply_action(panel, **action)
        while prefetcher.prefetch_next(repr):
            pass
        print(json.dumps(panel.shown))
"""


def test_stubs_and_prefetching_match_ipywidgets():
    rng, script, expected = random.Random(0), [], []
    for call in ("viz.explore()", "explore_window()", "viz.quiz(1)"):
        panel, actions = eval(call, {"viz": viz, "explore_window": explore_window}), []
        for _ in range(40):
            control = rng.choice(list(walk_controls(panel.children)))
            values = {"select": getattr(control, "options", ()), "text": ["", "(3, 4)"]}
            value = rng.choice(values.get(control.kind, [-1, 0, 1, 2, 3, 6, 9, 40]))
            for step in (0, 1, 2, 1) if control.kind == "range" else (None,):  # some are prefetched
                new_value = value if step is None else value + step
                actions.append({"control": control.number, "value": new_value, "request_id": ""})
                panel.act(**actions[-1])
                expected.append(json.dumps(panel.shown))
        script.append([call, actions])
    command = [sys.executable, "-c", REPLAY_SCRIPT]
    replayed = subprocess.check_output(command, input=json.dumps(script), cwd=ROOT, text=True)
    assert replayed.splitlines() == expected
