# ruff: noqa: F821
assert [problem.line for problem in crash_flow.problems] == [13] and "[2, 15]" in crash_flow.error
assert torch.equal(strided_model(longer_ids), strided_model(other_ending))
assert [problem.line for problem in skip_problems] == [13, 14, 15]
assert not any(
    viz.trace(Fixed(sizes=(2, 3, 7)), shape).problems for shape in [(1, 7), (2, 10), (5, 40)]
)
assert any("padding" in note.message.lower() for note in flow.notes)
assert sorted(problem.line for problem in stuck_problems) == [10, 11, 12]
assert not recurrent_flow.problems and not recurrent_flow.notes
