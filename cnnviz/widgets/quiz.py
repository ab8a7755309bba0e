"""An endless "predict the shape" quiz."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from random import randrange

from ..course.questions import generate_questions, parse_shape
from ..drawing.kit.picture import Picture
from ..drawing.lessons.question import draw_question
from .controls import Button, Row, TextBox
from .panel import Panel, portable

PROMPT = "Your turn", "Type the shape, such as (4, 9, 3), and press Enter."
INVALID_SHAPE = (
    "Not counted",
    "That is not a shape. Type whole numbers with commas, such as (4, 9, 3).",
)
FIRST_QUESTION_SEED = 48  # fixed, so that a saved notebook's output is reproducible
MAX_QUESTION_INDEX = 1000  # limits the questions generated to restore one from a URL


class Quiz(Panel):
    def __init__(self, seed: int | None = None) -> None:
        self.seed, self.question_index = randrange(10**6) if seed is None else seed, 0
        self.remaining_questions = generate_questions(self.seed)
        self.question, self.feedback = next(generate_questions(FIRST_QUESTION_SEED)), PROMPT
        self.correct_count, self.attempt_count, self.is_scored = 0, 0, False
        actions = {
            "Check": self.check_answer,
            "Hint": self.show_hint,
            "Answer": self.show_answer,
            "Next": self.advance_question,
        }
        self.buttons = {name: Button(name, action) for name, action in actions.items()}
        self.answer_box = TextBox("y.shape", button=self.buttons["Check"])
        super().__init__([Row(self.answer_box, *self.buttons.values())], self._render_question)

    def check_answer(self) -> None:
        if shape := parse_shape(self.answer_box.value):
            is_correct, message = self.question.check_shape(shape)
            self._show_feedback("Right" if is_correct else "Not yet", message)
        else:
            self.feedback = INVALID_SHAPE if self.answer_box.value.strip() else PROMPT
            self.redraw()

    def show_hint(self) -> None:
        self._show_feedback("Hint", self.question.rule)

    def show_answer(self) -> None:
        self._show_feedback("Answer", f"{self.question.answer}. {self.question.rule}")

    def advance_question(self) -> None:
        self.question, self.feedback, self.is_scored = next(self.remaining_questions), PROMPT, False
        self.question_index += 1
        self.answer_box.value = ""
        self.redraw()

    @property
    def settings(self) -> dict[str, str]:
        return {"question": f"{self.seed}-{self.question_index}"} if self.question_index else {}

    def restore(self, settings: Mapping[str, str]) -> None:
        with suppress(ValueError):
            seed, question_index = map(int, settings.get("question", "").split("-"))
            if 1 <= question_index <= MAX_QUESTION_INDEX:
                self.seed, self.question_index = seed, question_index - 1
                self.remaining_questions = islice(
                    generate_questions(seed), question_index - 1, None
                )
                self.advance_question()

    def _show_feedback(self, title: str, message: str) -> None:
        if not self.is_scored:  # only the first action on a question is scored
            self.is_scored = True
            self.attempt_count += 1
            self.correct_count += title == "Right"
        self.feedback = title, message
        self.redraw()

    def _render_question(self, width: int) -> Picture:
        score = f"{self.correct_count} of {self.attempt_count} right at the first try"
        return draw_question(self.question, score, *self.feedback, width)


@portable
def quiz(seed: int | None = None) -> Quiz:
    """Create a quiz on the shapes of random tensors. `seed` fixes the question sequence."""
    return Quiz(seed)
