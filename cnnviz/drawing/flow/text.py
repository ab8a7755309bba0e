"""The text form of a Flow."""

from ...dimensions.flow import Flow, Problem, Step
from ..kit.typography import format_count


def format_flow(flow: Flow) -> str:
    """Return a table with one row per step, followed by the totals, problems and notes."""
    rows = [
        (format_folded_name(step), step.symbols, str(step.shape), *format_step_details(step))
        for step in flow.steps
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        for row in rows
    ]
    lines.append(format_totals(flow))
    for kind, problems in (("Problem", flow.problems), ("Note", flow.notes)):
        for problem in problems:
            lines += [f"{format_problem_heading(kind, problem)}: {problem.message}"]
            lines += [f"    {problem.source}"] if problem.source else []
    if flow.error:
        lines.append(f"PyTorch said: {flow.error}")
    return "\n".join(line.rstrip() for line in lines)


def format_alt_text(flow: Flow) -> str:
    """Return the problems and the shapes in order, for a screen reader."""
    steps = "; ".join(f"{format_step_name(step)} {step.shape}" for step in flow.steps[:40])
    suffix = f"; and {len(flow.steps) - 40} more" if len(flow.steps) > 40 else ""
    messages = [problem.message for problem in flow.problems]
    return " ".join([*messages, f"Tensor shapes, step by step: {steps}{suffix}."])


def format_step_name(step: Step) -> str:
    return f"{step.name} k={step.window.size}" if step.window and step.weights else step.name


def format_folded_name(step: Step) -> str:
    """Return the step's name with the names of the steps folded into it."""
    name = ", ".join([*step.first, format_step_name(step), *step.then])
    return f"{name} × {step.repeat.times}" if step.repeat else name


def format_step_details(step: Step) -> tuple[str, ...]:
    source = f"line {step.line}: {step.source}" if step.line else ""
    spans = (
        f"spans {format_count(span, 'word')}"
        if step.line and (span := step.receptive_field)
        else ""
    )
    return (
        step.formula,
        spans,
        format_parameter_count(step.parameters),
        format_byte_count(step.memory),
        source,
    )


def format_problem_heading(kind: str, problem: Problem) -> str:
    return f"{kind} on line {problem.line}" if problem.line else kind


def format_totals(flow: Flow) -> str:
    parameters = format_count(flow.parameters, "parameter")
    return f"In all: {parameters}, {format_byte_count(flow.memory)} of tensors"


def format_parameter_count(count: int) -> str:
    return format_count(count, "parameter") if count else ""


def format_byte_count(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"
