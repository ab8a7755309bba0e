"""An instructor's own exercises, and the answer keys that students receive."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import cnnviz as viz
from cnnviz.course import numpy_layers
from cnnviz.course.answer_keys import create_key, is_portable, parse_keys, serialize_keys
from cnnviz.course.checking import check_answer
from cnnviz.course.registry import load_exercises, session_exercises
from cnnviz.course.values import decode_value, encode_value


@pytest.fixture(autouse=True)
def clear_session_exercises():
    yield
    session_exercises.clear()


@pytest.fixture
def load_source(tmp_path):
    def load(source):
        (tmp_path / "exam.py").write_text(f"import torch\nimport cnnviz as viz\n{source}")
        return load_exercises(tmp_path / "exam.py")

    return load


def test_registered_exercise_is_checked_and_can_be_registered_again():
    for factor in (1, 2):

        @viz.register_exercise(
            "gap-width",
            lambda sizes: {"L": sizes.L + 20, "k": sizes.k},
            mistakes={"Count both ends.": lambda L, k: L - k},
        )
        def compute_gap_width(L, k, factor=factor):
            return L - factor * (k - 1)

    assert compute_gap_width(10, 3) == 6
    assert viz.check("gap-width", lambda L, k: L - 2 * k + 2)
    assert viz.check("gap-width", lambda L, k: L - k).hint == "Count both ends."


def test_hidden_arguments_are_used_only_for_grading(load_source):
    [exercise] = load_source(
        "viz.register_exercise('size', lambda s: {'x': s.L}, "
        "hidden_arguments=lambda s: {'x': -7654321})(abs)"
    ).values()
    assert not session_exercises and "7654321" not in serialize_keys([exercise])
    assert check_answer(create_key(exercise), lambda x: x)
    result = check_answer(create_key(exercise, include_hidden=True), lambda x: x)
    assert not result and "a hidden one fails" in result.message


REGISTER = "viz.register_exercise('a', lambda sizes: {'x': 1}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "registers no exercise"),
        ("1 / 0", "exam.py, line 3: ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        (f"{REGISTER})(abs)\n{REGISTER})(abs)", "registered twice"),
        (f"{REGISTER}, points=-1)(abs)", "points=-1"),
        (f"{REGISTER}, mistakes=[abs])(abs)", "map each hint"),
        ("viz.register_exercise('a', {'x': 1})", "not a function"),
        ("viz.register_exercise('a\"', abs)", "is invalid"),
        ("viz.register_exercise('a', lambda sizes: [1])(abs)", "Return a dict"),
        ("viz.register_exercise('a', lambda sizes: sizes.Q)(abs)", "AttributeError"),
        (f"{REGISTER})(lambda x: x / 0)", "reference answer stops with ZeroDivisionError"),
        (f"{REGISTER})(lambda x: torch.nn.ReLU())", "a ReLU module, which cannot be compared"),
        ("viz.register_exercise('a', lambda s: {'x': len})(callable)", "cannot be saved"),
        (f"{REGISTER}, probe=lambda f, x: f(x))(abs)", "Define it with def"),
        (
            f"def run(f, x): return f(x) - g(x)\n@{REGISTER}, probe=run)\ndef g(x): return x",
            "depends on a reference answer",
        ),
    ],
)
def test_invalid_exercise_file_names_the_cause(load_source, source, message):
    with pytest.raises(viz.CnnvizError, match=message):
        serialize_keys(load_source(source).values())


GRADIENT_EXERCISE = """
SCALE = 3
def compute_gradient(answer, x):
    return torch.autograd.grad(SCALE * answer(x), x)
@viz.register_exercise(
    "energy", lambda s: {"x": torch.randn(s.L, requires_grad=True)}, probe=compute_gradient
)
def secret_reference(x):
    return x.square().sum()
"""


def test_key_file_checks_answers_without_the_reference(load_source, tmp_path, monkeypatch):
    [exercise] = load_source(GRADIENT_EXERCISE).values()
    text = serialize_keys([exercise])
    assert "secret_reference" not in text and "square" not in text and not is_portable(exercise)
    assert check_answer(parse_keys(text, use_tensors=True)["energy"], lambda x: x @ x)

    monkeypatch.chdir(tmp_path)
    with pytest.raises(viz.CnnvizError, match=r"put the \.checks\.json file"):
        viz.check("energy", sum)
    (tmp_path / "exam.checks.json").write_text(text)
    assert viz.check("energy", lambda x: x @ x) and not viz.check("energy", sum)
    (tmp_path / "exam.checks.json").write_text(text[:100])
    with pytest.raises(viz.CnnvizError, match=r"Cannot read exam\.checks\.json"):
        viz.check("energy", sum)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('aé"')
VALUES = st.recursive(
    SCALARS | arrays(st.sampled_from(["f4", "i8", "?"]), array_shapes(min_dims=0, min_side=0)),
    lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(SCALARS, items),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(VALUES)
def test_decode_inverts_encode(value):
    assert repr(decode_value(encode_value(value, strict=True))) == repr(value)


@pytest.mark.parametrize("options", [{}, {"padding": (2, 0)}, {"stride": 2, "padding": 1}])
def test_numpy_convolution_matches_torch(options):
    layer = numpy_layers.Conv2d(2, 3, (4, 5), **options)
    image = np.random.default_rng(0).normal(size=(6, 2, 9, 7))
    tensors = map(torch.from_numpy, (image, layer.weight, layer.bias))
    np.testing.assert_allclose(layer(image), torch.conv2d(*tensors, **options), atol=1e-10)
