from itertools import islice

import pytest
import torch

from cnnviz import quiz
from cnnviz.course.questions import generate_questions, parse_shape


def test_answers_match_torch_and_typical_mistakes_get_their_hints():
    for question in islice(generate_questions(0), 300):
        tensors = {name: torch.zeros(shape) for name, shape in question.given.items()}
        if "ids" in tensors:
            tensors["ids"] = tensors["ids"].long()
        result = eval(question.code, {"torch": torch, "nn": torch.nn, **tensors})
        assert result.shape == question.answer
        assert question.check_shape(parse_shape(str(result.shape)))[0]
        for shape, hint in question.mistakes.items():
            assert question.check_shape(shape) == (False, hint)


def test_feedback_names_the_mismatched_axis_or_rank():
    question = next(generate_questions(0))
    assert "axis 1" in question.check_shape((question.answer[0], 99, *question.answer[2:]))[1]
    assert "but you gave 1" in question.check_shape((3,))[1]


@pytest.mark.parametrize("text", ["(7, 3)", " 7 3 ", "7,3,", "[7,3]", "7 × 3", "7x3", "( 7, 3 )"])
def test_parse_shape_accepts_common_notations(text):
    assert parse_shape(text) == (7, 3)


@pytest.mark.parametrize("text", ["7.3", "(7, 3", "7-3", "7/3", "7,,3", "(N, 3F)", "9" * 10_000])
def test_invalid_shape_is_not_scored(text):
    widget = quiz()
    widget.answer_box.value = text
    widget.buttons["Check"].click()
    assert "0 of 0" in widget.picture.text and "not a shape" in widget.picture.text


def test_only_the_first_action_on_a_question_is_scored():
    widget = quiz(seed=1)
    widget.answer_box.value = " ".join(map(str, widget.question.answer))
    assert "0 of 0" in widget.picture.text  # typing is not answering
    widget.buttons["Check"].click()
    assert "1 of 1" in widget.picture.text and "Right" in widget.picture.text

    widget.buttons["Next"].click()
    assert widget.answer_box.value == "" and "Your turn" in widget.picture.text
    widget.answer_box.value = "1"
    widget.buttons["Check"].click()
    assert "Not yet" in widget.picture.text
    widget.buttons["Hint"].click()
    assert f"Hint: {widget.question.rule}" in widget.picture.text
    widget.buttons["Answer"].click()
    widget.answer_box.value = str(widget.question.answer)
    widget.buttons["Check"].click()
    assert "1 of 2" in widget.picture.text and "Right" in widget.picture.text


def test_only_the_first_question_is_fixed_without_a_seed():
    widgets = quiz(), quiz()
    assert widgets[0].picture == widgets[1].picture
    assert list(islice(widgets[0].remaining_questions, 10)) != list(
        islice(widgets[1].remaining_questions, 10)
    )
