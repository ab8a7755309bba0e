"""The plain PyTorch that matches an Architecture, with each shape in a comment."""

from ..config import ACTIVATIONS, ONE_MAX, Architecture
from .flow import Step
from .formulas import count_features, shapes

EMBEDDING_LINES = (
    "embedding = nn.Embedding(V, D, padding_idx=0)",
    "frozen = nn.Embedding.from_pretrained(embedding.weight.detach().clone())",
)
K_MAX_SOURCE = """def k_max(m, keep):  # the largest values in sentence order, then zeros if too few
    indices = m.topk(min(keep, m.shape[2]), dim=2).indices.sort(dim=2).values
    return nn.functional.pad(m.gather(2, indices), (0, 0, 0, keep - indices.shape[2]))
"""


def generate_pytorch_code(arch: Architecture | None = None, batch: int = 1) -> str:
    """A script that builds these layers and runs one batch through them. It needs only torch."""
    flow = shapes(arch, batch)
    arch = arch or Architecture()
    if flow.problems:
        return "\n".join(f"# {line}" for line in flow.problems[0].message.splitlines()) + "\n"

    branches, slots = len(arch.regions), count_features(arch) // arch.filters
    *earlier, joined, logits = flow.steps
    input_steps, pooled = earlier[: -2 * branches], earlier[-branches:]
    maps = earlier[len(input_steps) : -branches]
    words = "nn.functional.one_hot(ids, V).float()" if arch.one_hot else "embedding(ids)"
    input_lines = [
        "ids = torch.randint(V, (N, L))",
        f"words = {words}",
        "image = words.unsqueeze(1)",
    ]
    if arch.channels == 2:
        input_lines[2:] = "copy = frozen(ids)", "both = torch.stack([words, copy], dim=1)"
        input_lines += ["image = both.sum(1, keepdim=True)"]
    names = "ids, words, image" if arch.channels == 1 else "ids, words, copy, both, image"
    input_dropout = f"image = nn.Dropout({arch.input_dropout})(image)", input_steps[-1:]
    forward = [
        *((code, [step]) for code, step in zip(input_lines, input_steps, strict=True)),
        *([input_dropout] if arch.input_dropout else []),
        ("maps = [conv(image) for conv in convs]", maps),
        (f"maps = [{ACTIVATIONS[arch.activation]} for x in maps]", maps),
        (f"pooled = [{_format_pooling(arch)} for m in maps]", pooled),
        ("features = torch.cat([p.flatten(1) for p in pooled], dim=1)", [joined]),
        ("logits = output(dropout(features))", [logits]),
    ]
    window_arguments = _format_window_arguments(arch)
    lines = [
        "import torch\nfrom torch import nn\n",
        f"N, L, V, D = {batch}, {arch.length}, {arch.vocabulary}, {arch.dim}",
        f"F, C, regions = {arch.filters}, {arch.classes}, {arch.regions}\n",
        *EMBEDDING_LINES[: 0 if arch.one_hot else arch.channels],
        f"convs = nn.ModuleList(nn.Conv2d(1, F, (k, D){window_arguments}) for k in regions)",
        f"dropout = nn.Dropout({arch.dropout})",
        f"output = nn.Linear({slots} * F, C)\n",
        *([] if arch.pool == ONE_MAX or arch.pool.local else [K_MAX_SOURCE]),
        *(f"{code:59}  # {_format_shapes(steps)}" for code, steps in forward),
        f"\nfor tensor in [{names}, *maps, *pooled, features, logits]:",
        "    print(tuple(tensor.shape))",
    ]
    return "\n".join(lines) + "\n"


def _format_shapes(steps: list[Step]) -> str:
    """One shape, or the shapes of all the branches, as in (1, 2, 6|5|4, 1)."""
    sizes = zip(*(map(str, step.shape) for step in steps), strict=True)
    return f"({', '.join('|'.join(axis) if len(set(axis)) > 1 else axis[0] for axis in sizes)})"


def _format_window_arguments(arch: Architecture) -> str:
    """Format the non-default Conv2d arguments as pairs that affect L and not D."""
    defaults = {"stride": 1, "padding": 0, "dilation": 1}
    return "".join(
        f", {name}=({getattr(arch, name)}, {value})"
        for name, value in defaults.items()
        if getattr(arch, name) != value
    )


def _format_pooling(arch: Architecture) -> str:
    if arch.pool == ONE_MAX:
        return "m.amax(dim=2, keepdim=True)"
    if not arch.pool.local:
        return f"k_max(m, {arch.pool.size})"
    layer = "MaxPool2d" if arch.pool.kind == "local-max" else "AvgPool2d"
    return f"nn.{layer}(({arch.pool.size}, 1), ceil_mode=True)(m)"
