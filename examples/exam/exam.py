"""The exercises of a worked exam, for the end of the four-week unit. Keep this file private.

cnnviz assign midterm.ipynb --exercises exam.py --out handout
cnnviz grade submissions --exercises exam.py --assignment midterm.ipynb
"""

import torch
from torch import nn
from torch.nn.functional import conv1d, pad

import cnnviz as viz


def create_stack(sizes):
    """Each layer is (k, stride, padding, dilation)."""
    layers = sizes.random.integers((2, 1, 0, 1), (5, 4, 3, 4), (3, 4)).tolist()
    return {"length": 200 + 7 * sizes.L, "layers": list(map(tuple, layers))}


def create_invalid_stack(sizes):
    """The second kernel is larger than its input, and the third layer's padding hides that."""
    return {"length": sizes.L, "layers": [(2, 2, 0, 1), (sizes.L, 1, 0, 1), (2, 1, 20, 1)]}


def apply_stack(length, layers):
    x = torch.zeros(1, 1, length)
    for k, stride, padding, dilation in layers:
        try:
            x = conv1d(x, torch.zeros(1, 1, k), None, stride, padding, dilation)
        except RuntimeError:
            return 0
    return x.shape[2]


def apply_length_formula(length, layers):
    for k, stride, padding, dilation in layers:
        length = (length + 2 * padding - (k - 1) * dilation - 1) // stride + 1
    return length


@viz.register_exercise(
    "stack-length",
    create_stack,
    points=2,
    hint="Go layer by layer. How many positions does a dilated kernel span?",
    mistakes={
        "You ignored the dilation.": lambda length, layers: apply_stack(
            length, [(k, stride, padding, 1) for k, stride, padding, _ in layers]
        ),
        "A dilated kernel has k − 1 gaps, not k.": lambda length, layers: apply_stack(
            length, [(k * dilation, stride, padding, 1) for k, stride, padding, dilation in layers]
        ),
        "Return 0 as soon as a kernel does not fit.": apply_length_formula,
    },
    hidden_arguments=create_invalid_stack,
)
def compute_stack_length(length, layers):
    return apply_stack(length, layers)


def create_padded_batch(sizes, min_length=None):
    lengths = torch.randint(min_length or sizes.k, sizes.L + 1, (sizes.N,))
    lengths[0] = min_length or sizes.k
    maps = torch.randn(sizes.N, sizes.F, sizes.L - sizes.k + 1)
    return {"maps": maps, "lengths": lengths, "k": sizes.k}


def sum_first_windows(maps, window_counts):
    mask = torch.arange(maps.shape[2]) < window_counts[:, None]
    return (maps * mask[:, None]).sum(2)


@viz.register_exercise(
    "masked-mean",
    create_padded_batch,
    points=3,
    hint="Each sentence has its own number of windows, in both the sum and the divisor.",
    mistakes={
        "Your mean includes windows over the padding.": lambda maps, lengths, k: maps.mean(2),
        "You masked the sum, but divided by the padded width.": lambda maps, lengths, k: (
            sum_first_windows(maps, lengths - k + 1) / maps.shape[2]
        ),
    },
    hidden_arguments=lambda sizes: create_padded_batch(sizes, min_length=1),
)
def pool_masked_mean(maps, lengths, k):
    window_counts = lengths - k + 1
    return sum_first_windows(maps, window_counts) / window_counts.clamp(min=1)[:, None]


def backpropagate(words, weight, features_grad, activation=torch.relu):
    with torch.enable_grad():
        weight = weight.clone().requires_grad_()
        features = activation(conv1d(words.mT, weight.mT)).amax(2)
        return torch.autograd.grad(features, weight, features_grad)[0]


@viz.register_exercise(
    "filter-gradient",
    lambda sizes: {
        # Positive words and mostly negative filters, so that ReLU blocks some gradients.
        "words": torch.rand(sizes.N, sizes.L, sizes.D),
        "weight": torch.randn(sizes.F, sizes.k, sizes.D) - 0.3,
        "features_grad": torch.randn(sizes.N, sizes.F),
    },
    points=5,
    hint="For each sentence and filter, at most one window contributes.",
    mistakes={
        "ReLU passes no gradient where the maximum is negative.": lambda *arguments: backpropagate(
            *arguments, activation=nn.Identity()
        ),
        "Sum over the batch: features_grad already includes any averaging.": lambda *arguments: (
            backpropagate(*arguments) / len(arguments[0])
        ),
    },
)
def compute_filter_gradient(words, weight, features_grad):
    return backpropagate(words, weight, features_grad)


def measure_dependencies(build_layer, D, F, k, dilation, x):
    """Find which input positions affect the middle output position. Students can read this."""
    with torch.enable_grad():
        output = build_layer(D, F, k, dilation)(x.requires_grad_())
        [gradient] = torch.autograd.grad(output[:, :, x.shape[2] // 2].sum(), x)
    offsets = gradient.abs().sum((0, 1)).nonzero().flatten() - x.shape[2] // 2
    return {"the output shape": output.shape, "the offsets that it reads": offsets.tolist()}


@viz.register_exercise(
    "causal-conv",
    lambda sizes: {
        "D": sizes.D,
        "F": sizes.F,
        "k": sizes.k,
        "dilation": 1 + sizes.C % 3,
        "x": torch.randn(sizes.N, sizes.D, 50 + sizes.L),
    },
    points=4,
    hint="Conv1d's own padding is symmetric. Which side needs padding, and how much?",
    mistakes={
        "Symmetric padding lets a position read later words.": lambda D, F, k, dilation: (
            lambda x: conv1d(
                pad(x, [(k - 1) * dilation // 2, ((k - 1) * dilation + 1) // 2]),
                torch.randn(F, D, k),
                dilation=dilation,
            )
        ),
    },
    probe=measure_dependencies,
)
def build_causal_convolution(D, F, k, dilation):
    return nn.Sequential(
        nn.ZeroPad1d(((k - 1) * dilation, 0)), nn.Conv1d(D, F, k, dilation=dilation)
    )
