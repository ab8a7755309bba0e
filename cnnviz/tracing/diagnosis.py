"""Find a model's problems, from the original run and from reruns at other sizes."""

from dataclasses import replace

from ..dimensions.flow import NOTE_KINDS, Problem
from .axes.layouts import find_dim, get_size, has_letter
from .checks.attention import (
    check_first_position_readout,
    check_float_mask,
    check_inverted_mask,
    check_singleton_softmax,
    check_word_order,
)
from .checks.axis_misuse import check_axis_usage, check_conv_over_batch
from .checks.batch_axis import (
    check_output,
    check_squeezes,
    explain_batch_axis_loss,
    find_batch_axis_loss,
    find_batched_output,
)
from .checks.batch_first import BatchFirstBug, find_batch_first_bug
from .checks.comparison import explain_leak, find_first_divergence, find_leak
from .checks.recurrent import check_recurrent_layers, check_state_read, check_unselected_state
from .checks.root_causes import (
    check_fixed_global_pool,
    find_crash_causes,
    refine_hardcoded_batch_size,
)
from .checks.trainability import check_dropout_in_eval
from .recording.reruns import Reruns
from .recording.run import Run

SHAPE_KINDS = ("crash", "scramble", "axis", "leak", "rows", "squeeze")
RERUN_CHECKS = ("N = 1", "other lengths", "padding", "leaks between sentences")


class Diagnosis:
    """Holds three runs with layouts: the original, one at another N, and one at another N and L."""

    def __init__(self, run: Run, reruns: Reruns) -> None:
        self.run, self.reruns = run, reruns
        self.batch_run = reruns.infer_layouts(reruns.batch_run, run)
        self.longer_run = reruns.infer_layouts(reruns.longer_run, run)
        self.skipped_checks: list[str] = []
        self.batch_first_bug: BatchFirstBug | None = None

    def find_problems(self) -> list[Problem]:
        """Return all problems, the cause of any crash first. Each `step` indexes `run.ops`."""
        problems = self._find_shape_problems()
        symptoms = [problem for problem in problems if problem.kind in SHAPE_KINDS]
        others = [problem for problem in problems if problem.kind not in SHAPE_KINDS]
        if symptoms and (bug := find_batch_first_bug(self.run)):
            self.batch_first_bug = bug
            return [bug.explain(self.run, symptoms[0].kind), *others]
        is_unexplained = symptoms and not check_unselected_state(self.run)
        if is_unexplained and (problem := check_state_read(self.run, symptoms[0].kind)):
            return [problem, *others]
        if not symptoms:
            problems += self._check_sequence_layers()
        if all(problem.kind in NOTE_KINDS for problem in problems):
            problems += self._check_word_order()
            problems += self._check_other_length() or self._check_padding()
        return deduplicate_problems(problems)

    def _find_shape_problems(self) -> list[Problem]:
        run, batch_run = self.run, self.batch_run
        problems = check_axis_usage(run, "axis", "skipped", "note")
        if run.failed_op:
            other = batch_run if self.longer_run.failed_op else self.longer_run
            causes = find_crash_causes(run, run.failed_op, other, self.reruns)
            return deduplicate_problems(causes + [p for p in problems if p.kind == "skipped"])
        if conv_problems := check_conv_over_batch(run):
            return conv_problems
        if state_problems := check_unselected_state(run):
            return state_problems
        scrambles = self._check_reshapes()
        scrambling_steps = {problem.step or 0 for problem in scrambles}
        corrupted = {index for step in scrambling_steps for index in run.find_descendants(step)}
        problems = [p for p in problems if p.kind != "axis" or p.step not in corrupted]
        output = find_batched_output(batch_run)
        if batch_run.failed_op:
            causes = find_crash_causes(batch_run, batch_run.failed_op, run, self.reruns)
            problems += scrambles + self._map_to_original(causes, batch_run)
        elif output is not None:
            leaks = self._check_leaks(output, scrambling_steps)
            problems += scrambles + leaks
            problems += self._check_single_sentence(output, compare_values=not (leaks or scrambles))
        elif len(batch_run.outputs) == len(run.outputs) > 0:  # not one tensor per sentence
            problems += self._explain_missing_rows(scrambles)
        if output is None and not problems:
            self.skipped_checks += RERUN_CHECKS
        if all(problem.kind in NOTE_KINDS for problem in problems):
            problems += check_singleton_softmax(run, batch_run, self.longer_run)
        if all(problem.kind in NOTE_KINDS for problem in problems):
            problems += check_output(run)
        return problems

    def _check_sequence_layers(self) -> list[Problem]:
        """Check padding masks, and what the output reads of recurrent and attention layers."""
        problems, rerun = list(check_recurrent_layers(self.run, self.reruns)), self.batch_run
        rerun_problems = check_inverted_mask(rerun, self.reruns) or check_float_mask(
            rerun, self.reruns
        )
        if not rerun_problems and not rerun.used_rng:
            rerun_problems, rerun = check_first_position_readout(rerun, self.reruns)
        return problems + self._map_to_original(rerun_problems, rerun, state_sizes=False)

    def _check_word_order(self) -> list[Problem]:
        rerun = self.batch_run if self.longer_run.failed_op else self.longer_run
        notes = check_word_order(rerun, self.reruns)
        return self._map_to_original(notes, rerun, state_sizes=False)

    def check_dropout(self) -> list[Problem]:
        matches = self.batch_run.match_ops(self.run)
        return [
            replace(problem, step=matches[problem.step].index if problem.step in matches else None)
            for problem in check_dropout_in_eval(self.batch_run)
        ]

    def _check_reshapes(self) -> list[Problem]:
        """Check several runs: equal sizes can hide a scramble, and multiples can imitate one."""
        problems, reruns = check_axis_usage(self.run, "scramble"), self.reruns
        if problems and not self.batch_run.failed_op:
            doubled = reruns.infer_layouts(reruns.run_at(reruns.batch_size, 2 * reruns.length))
            if find_batched_output(doubled) and not check_axis_usage(doubled, "scramble"):
                return []
        rerun_list = [self.longer_run] if find_batched_output(self.longer_run) else []
        for rerun in rerun_list + ([] if self.batch_run.failed_op else [self.batch_run]):
            problems += self._map_to_original(check_axis_usage(rerun, "scramble"), rerun)
        return problems

    def _explain_missing_rows(self, scrambles: list[Problem]) -> list[Problem]:
        """Explain an output that does not have one row per sentence."""
        looks_valid = find_batched_output(self.run) or self.run.sizes["N"] == 1
        run = self.batch_run if looks_valid else self.run
        shape = run.ops[run.outputs[0]].shape
        suffix = f" The output has shape {shape} for N = {run.sizes['N']} sentences."
        problems = check_fixed_global_pool(run, self.reruns)
        if not problems and scrambles:
            return scrambles
        if not problems and (op := find_batch_axis_loss(run, run.outputs[0])):
            problems = [explain_batch_axis_loss(run, op)]
        return self._map_to_original([p.extend_message(suffix=suffix) for p in problems], run)

    def _check_leaks(self, output: int, scrambling_steps: set[int]) -> list[Problem]:
        batch_run = self.batch_run
        trials = (self.reruns.run_with_other_rows() for _ in range(self.reruns.trial_count))
        op = next(filter(None, (find_leak(batch_run, trial, output) for trial in trials)), None)
        # An embedding with `max_norm` modifies its weight, which is not a leak.
        if op is None or op.index not in batch_run.input_dependent:
            return []
        if original := batch_run.match_ops(self.run).get(op.index):
            return [] if original.index in scrambling_steps else [explain_leak(self.run, original)]
        return [replace(explain_leak(batch_run, op), step=None, axis=None)]

    def _check_single_sentence(self, output: int, compare_values: bool) -> list[Problem]:
        """Check that the model works at N = 1."""
        batch_run = self.batch_run
        single_run = self.reruns.infer_layouts(self.reruns.run_at(1, self.reruns.length))
        expected_shape = tuple(
            get_size(axis) // (batch_run.sizes["N"] if has_letter(axis, "N") else 1)
            for axis in batch_run.layouts[output]
        )
        problems = []
        if single_run.failed_op:
            problems = find_crash_causes(single_run, single_run.failed_op, batch_run, self.reruns)
        elif expected_shape not in [single_run.ops[index].shape for index in single_run.outputs]:
            problems = check_squeezes(single_run, batch_run)
        elif compare_values and (op := find_first_divergence(batch_run, single_run, output)):
            message = (
                f"{op.label} gives a sentence other values alone than beside copies of itself, so "
                "the output depends on N. Use the sentence's own sizes, not the batch's."
            )
            match = batch_run.match_ops(single_run)[op.index]
            problems = [match.make_problem(message, kind="leak")]
        return self._map_to_original(problems, single_run)

    def _check_other_length(self) -> list[Problem]:
        """Note a model that works only at some values of L."""
        rerun = self.longer_run
        if rerun.failed_op:
            problems = find_crash_causes(rerun, rerun.failed_op, self.batch_run, self.reruns)
        elif rerun.outputs and not find_batched_output(rerun):
            problems = check_fixed_global_pool(rerun, self.reruns)
        else:
            problems = check_axis_usage(rerun, "skipped")
        prefix = f"The model works at L = {self.run.sizes['L']}, but not at every L. "
        problems = self._map_to_original(problems[:1], rerun)
        return [replace(problem.extend_message(prefix), kind="length") for problem in problems]

    def _check_padding(self) -> list[Problem]:
        """Note an output that depends on padding."""
        unpadded, padded = self.reruns.run_unpadded_and_padded()
        output = find_batched_output(unpadded)
        if output is not None and (padded.failed_op or unpadded.used_rng):
            self.skipped_checks.append("padding")
        if output is None or not (op := find_first_divergence(unpadded, padded, output)):
            return []
        step, x = unpadded.get_primary_input(op)
        message = (
            f"Padding changes the output: padded positions contribute to {op.label}, so a "
            "sentence scores differently beside a longer one. Most tutorials allow this. To avoid "
            "it, mask those positions, as SentenceCNN does."
        )
        note = op.make_problem(message, step, find_dim(x, "L"), "padding")
        return self._map_to_original([note], unpadded)

    def _map_to_original(
        self, problems: list[Problem], rerun: Run, state_sizes: bool = True
    ) -> list[Problem]:
        """Point problems from `rerun` at the original run's steps, and state the rerun's sizes."""
        sizes = [f"{name} = {n}" for name, n in rerun.sizes.items() if n != self.run.sizes[name]]
        sizes = sizes if state_sizes else []
        matches, mapped = rerun.match_ops(self.run), []
        at = (rerun.sizes["N"], rerun.sizes["L"]) if sizes else None
        for problem in problems:
            problem = refine_hardcoded_batch_size(problem, rerun, self.run.sizes["N"])
            if sizes and problem.kind not in ("squeeze", "padding"):  # these state their own sizes
                problem = problem.extend_message(f"At {' and '.join(sizes)}: ")
            op = None if problem.step is None else matches.get(problem.step)
            axis = problem.axis if op and (problem.axis or 0) < len(op.shape) else None
            step = op.index if op else None
            mapped.append(replace(problem, step=step, axis=axis, window=None, at=at))
        return mapped


def deduplicate_problems(problems: list[Problem]) -> list[Problem]:
    """Keep one problem of a kind per line, since a comprehension runs its line once per branch."""
    unique: dict[tuple[str, object], Problem] = {}
    for problem in problems:
        group = "shape" if problem.kind in SHAPE_KINDS else problem.kind
        unique.setdefault((group, problem.line or problem.message), problem)
    return list(unique.values())
