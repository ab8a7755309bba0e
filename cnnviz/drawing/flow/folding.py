"""Merge the steps of a long trace for its diagram, preserving the parameter and memory totals."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from ...dimensions.flow import Flow, Repeat, Step

MAX_UNFOLDED_STEPS = 12  # a flow of this many steps is not folded
MAX_FOLDED_STEPS = 30
MAX_BRANCH_ITERATIONS = 8  # a line that runs more often loops over tokens or examples
MAX_REPEAT_STEPS = 40


def fold_flow(flow: Flow, depth: int | None = None, *, reshapes: bool = False) -> Flow:
    """Fold masks, minor steps and repeated blocks; then, if needed, loops and nested modules.

    `depth` is the number of module levels that stay expanded. `reshapes` counts views and
    transposes as minor steps. A step with a problem is never
    folded.
    """
    if all(step.line is None for step in flow.steps) or (
        not depth and len(flow.steps) <= MAX_UNFOLDED_STEPS
    ):
        return flow
    flow = _fold_input_transforms(_fold_minor_steps(flow, reshapes))
    if depth:
        return _fold_repeats(_collapse_groups(flow, _group_by_module(flow.steps, depth)))
    folded = _fold_repeats(flow)
    if len(folded.steps) > MAX_FOLDED_STEPS:
        folded = _collapse_groups(folded, _group_by_loop(folded.steps))
    for level in range(max(step.module.count(".") for step in flow.steps) + 1, 0, -1):
        if len(folded.steps) > MAX_FOLDED_STEPS:
            keys = _expand_first_block(flow.steps, _group_by_module(flow.steps, level))
            folded = min(
                folded, _fold_repeats(_collapse_groups(flow, keys)), key=lambda f: len(f.steps)
            )
    return folded


def _get_protected_steps(flow: Flow) -> set[int | None]:
    return {0, *(problem.step for problem in flow.problems)}


def _merge_steps(flow: Flow, group_ids: Sequence[int], representatives: dict[int, Step]) -> Flow:
    """Merge step i into group `group_ids[i]`, which is drawn as `representatives[group_id]`."""
    new_indices = {group_id: index for index, group_id in enumerate(sorted(representatives))}
    members: dict[int, list[Step]] = {group_id: [] for group_id in new_indices}
    for step, group_id in zip(flow.steps, group_ids, strict=True):
        members[group_id].append(step)
    steps = []
    for group_id, representative in sorted(representatives.items()):
        inputs = dict.fromkeys(
            new_indices[group_ids[source]]
            for source in representative.inputs
            if group_ids[source] < group_id
        )
        parameters = sum(step.parameters for step in members[group_id])
        merged_bytes = sum(step.memory for step in members[group_id]) - representative.memory
        representative = replace(representative, inputs=tuple(inputs), parameters=parameters)
        steps.append(
            replace(representative, folded_bytes=representative.folded_bytes + merged_bytes)
        )
    problems = [
        problem
        if problem.step is None
        else replace(problem, step=new_indices[group_ids[problem.step]])
        for problem in flow.problems
    ]
    return replace(flow, steps=tuple(steps), problems=tuple(problems))


def _fold_minor_steps(flow: Flow, reshapes: bool) -> Flow:
    """Hide masks, and merge each activation, normalization or squeeze into its input step."""
    steps, protected = flow.steps, _get_protected_steps(flow)
    hidden = {index for index, step in enumerate(steps) if step.minor and index not in protected}
    consumer_counts = Counter(
        index for i, step in enumerate(steps) if i not in hidden for index in step.inputs
    )
    group_ids: list[int] = []
    representatives: dict[int, Step] = {}
    for index, step in enumerate(steps):
        inputs = tuple(i for i in step.inputs if i not in hidden)
        step = replace(step, inputs=inputs or (0,) * bool(step.inputs))
        group_id = group_ids[inputs[0]] if len(inputs) == 1 and index not in protected else 0
        if index in hidden:
            group_id = 0
        elif (
            group_id not in protected
            and consumer_counts[inputs[0]] == 1
            and _is_foldable(step, representatives[group_id], reshapes)
        ):
            then = (*representatives[group_id].then, step.name)
            representatives[group_id] = replace(
                representatives[group_id], axes=step.axes, reads=step.reads, then=then
            )
        else:
            group_id, representatives[index] = index, step
        group_ids.append(group_id)
    return _merge_steps(flow, group_ids, representatives)


def _is_foldable(step: Step, source: Step, reshapes: bool) -> bool:
    """Return whether `step` has at most a norm's parameters, and only drops axes of size 1.

    With `reshapes`, it may rearrange the axes in any way.
    """
    axes, source_axes = (
        [axis for axis in operand.axes if axis.size != 1] for operand in (step, source)
    )
    is_lightweight = not step.window and step.parameters <= 2 * max(step.shape, default=0)
    if reshapes and not source.window and math.prod(step.shape) == math.prod(source.shape):
        return is_lightweight
    return is_lightweight and axes == source_axes and len(step.axes) <= len(source.axes)


def _fold_input_transforms(flow: Flow) -> Flow:
    """Merge padding, or a residual branch's pre-activation, into the layer that consumes it."""
    steps, protected = flow.steps, _get_protected_steps(flow)
    consumer_counts = Counter(index for step in steps for index in step.inputs)
    group_ids, representatives = list(range(len(steps))), dict(enumerate(steps))
    for index, merged in enumerate(steps):
        while merged.window and merged.inputs and not protected & {index, merged.inputs[0]}:
            source, source_step = merged.inputs[0], steps[merged.inputs[0]]
            if source_step.window or len(source_step.inputs) != 1 or consumer_counts[source] > 1:
                break
            if source_step.name != "pad" and source_step.axes != steps[source_step.inputs[0]].axes:
                break
            first = (source_step.name, *source_step.then, *merged.first)
            merged = representatives[index] = replace(
                merged, inputs=source_step.inputs, first=first
            )
            group_ids[source] = index
            del representatives[source]
    return _merge_steps(flow, group_ids, representatives)


def _fold_repeats(flow: Flow) -> Flow:
    """Merge consecutive blocks with equal connections and shapes into the last of them."""
    steps, protected = flow.steps, _get_protected_steps(flow)
    signatures = [
        index if index in protected else _get_step_signature(steps, index)
        for index in range(len(steps))
    ]
    group_ids, representatives, start = list(range(len(steps))), dict(enumerate(steps)), 0
    last_consumers = [0] * len(steps)
    for index, step in enumerate(steps):
        for source in step.inputs:
            last_consumers[source] = index

    def count_repeats(size: int) -> int:
        count, block = 1, signatures[start : start + size]
        while signatures[start + count * size : start + (count + 1) * size] == block:
            count += 1
        # A block must have one input and one output, so that no skip connection is cut.
        external_inputs = {
            i for step in steps[start : start + size] for i in step.inputs if i < start
        }
        while (
            count > 1
            and max(last_consumers[start : start + count * size - 1]) >= start + count * size
        ):
            count -= 1
        return count if external_inputs == {start - 1} and (count - 1) * size > 1 else 1

    while start < len(steps):
        size = max(range(1, MAX_REPEAT_STEPS), key=lambda size: (count_repeats(size) - 1) * size)
        count = count_repeats(size)
        for index in range(start, start + size) if count > 1 else ():
            last = steps[index + (count - 1) * size]
            representatives[index] = replace(
                last, inputs=steps[index].inputs, repeat=Repeat(start, count)
            )
            for copy in range(index + size, start + count * size, size):
                group_ids[copy] = index
                del representatives[copy]
        start += count * size
    return _merge_steps(flow, group_ids, representatives)


def _get_step_signature(steps: Sequence[Step], index: int) -> Hashable:
    """Return what is equal among repeats of a step: its operation, connections and shapes."""
    step = steps[index]
    connections = tuple((index - source, steps[source].shape) for source in step.inputs)
    return step.parts or step.name, step.shape, step.window, step.parameters > 0, connections


def _group_by_loop(steps: Sequence[Step]) -> list[Hashable]:
    call_counts = Counter((step.line, step.module, step.name) for step in steps)
    return [
        "loop" if call_counts[s.line, s.module, s.name] > MAX_BRANCH_ITERATIONS else None
        for s in steps
    ]


def _group_by_module(steps: Sequence[Step], depth: int) -> list[Hashable]:
    """Return each step's module at `depth`, skipping wrappers that contain most of the steps."""
    paths = [list(accumulate(step.module.split("."), "{}.{}".format)) for step in steps]
    step_counts = Counter(name for path in paths for name in path)
    levels = [
        [name for name in path if name and step_counts[name] <= len(steps) / 2] for path in paths
    ]
    return [names[depth - 1] if len(names) >= depth else None for names in levels]


def _expand_first_block(steps: Sequence[Step], keys: list[Hashable]) -> list[Hashable]:
    """Clear the key of the first small module with a skip connection or a gate."""
    sizes = Counter(keys)
    merging_keys = (key for key, step in zip(keys, steps, strict=True) if len(step.inputs) > 1)
    expanded_key = next(
        (key for key in merging_keys if key and sizes[key] < MAX_UNFOLDED_STEPS), None
    )
    return [None if key == expanded_key else key for key in keys]


def _collapse_groups(flow: Flow, keys: list[Hashable]) -> Flow:
    """Merge consecutive steps with the same key into one. A key of None is never merged."""
    protected = _get_protected_steps(flow)
    keys = [index if index in protected or key is None else key for index, key in enumerate(keys)]
    group_ids: list[int] = []
    representatives = {}
    for key, run in groupby(range(len(keys)), keys.__getitem__):
        members = [flow.steps[index] for index in run]
        merged, group_id = members[-1], len(group_ids)
        if len(members) > 1:
            inputs = tuple(index for step in members for index in step.inputs)
            merged = replace(
                merged, name=str(key), module="", inputs=inputs, window=None, weights=()
            )
            merged = replace(
                merged, then=(), formula="", parts=tuple(step.name for step in members)
            )
        group_ids += [group_id] * len(members)
        representatives[group_id] = merged
    return _merge_steps(flow, group_ids, representatives)
