"""Layered graph layout: assign steps to columns, and align them with their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ...dimensions.flow import Step


@dataclass(eq=False)
class Node:
    """An entry of a column: a step's card, or a dummy node for an edge that crosses the column."""

    step: int
    is_dummy: bool = False
    sources: list["Node"] = field(default_factory=list)  # in the previous column
    above: float = 4  # extent above and below `y`
    below: float = 4
    y: float = 0


def assign_columns(steps: Sequence[Step]) -> list[list[Node]]:
    depths: list[int] = []
    for step in steps:
        depths.append(max((depths[i] + 1 for i in step.inputs), default=0))
    # A step with no inputs, such as a mask, goes in the column before its first consumer.
    for index in range(1, len(steps)):
        if not steps[index].inputs:
            consumer_depths = [depths[i] for i, step in enumerate(steps) if index in step.inputs]
            depths[index] = min(consumer_depths, default=1) - 1

    columns: list[list[Node]] = [[] for _ in range(max(depths, default=-1) + 1)]
    chains: list[list[Node]] = []  # each step's node, followed by its dummy nodes
    for index, (step, depth) in enumerate(zip(steps, depths, strict=True)):
        node = Node(index)
        for source in dict.fromkeys(step.inputs):
            chain = chains[source]
            while depths[source] + len(chain) < depth:
                chain.append(Node(source, is_dummy=True, sources=[chain[-1]]))
                columns[depths[source] + len(chain) - 1].append(chain[-1])
            node.sources.append(chain[depth - 1 - depths[source]])
        columns[depth].append(node)
        chains.append([node])
    return columns


def align_nodes(column: list[Node], gap: float) -> None:
    """Set each node's `y` to the mean of its sources', separating overlapping nodes evenly."""
    lowest = max((source.y for node in column for source in node.sources), default=0)
    targets = {node: fmean([source.y for source in node.sources] or [lowest]) for node in column}
    column.sort(key=lambda node: (round(targets[node]), node.is_dummy))
    offsets, y = {}, 0.0
    for node in column:  # positions when tightly packed
        offsets[node] = y + node.above
        y += node.above + node.below + gap
    runs: list[list[Node]] = []

    def compute_shift(run: list[Node]) -> float:
        return fmean(targets[node] - offsets[node] for node in run)

    for node in column:
        runs.append([node])
        while len(runs) > 1 and compute_shift(runs[-2]) > compute_shift(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        shift = compute_shift(run)
        for node in run:
            node.y = round(offsets[node] + shift)
