"""The two baselines that training speed is measured against.

`BlogCNN` is the network as tutorials write it: Conv2d over sentences padded to the corpus
maximum, dense Adadelta. `TunedCNN` is what an expert would write without changing the algorithm:
Conv1d, padding to the batch, fused Adam. The other modules are such as learners write, and are
trained as they would train them: padded to the corpus maximum, with plain Adam.
"""

from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional


class BlogCNN(nn.Module):
    def __init__(self, arch):
        super().__init__()
        self.embed = nn.Embedding(arch.vocabulary, arch.dim)
        self.convs = nn.ModuleList(nn.Conv2d(1, arch.filters, (k, arch.dim)) for k in arch.regions)
        self.out = nn.Linear(len(arch.regions) * arch.filters, arch.classes)

    def forward(self, ids):
        image = self.embed(ids).unsqueeze(1)
        maps = [conv(image).relu() for conv in self.convs]
        pooled = [functional.max_pool2d(m, (m.shape[2], 1)).flatten(1) for m in maps]
        return self.out(functional.dropout(torch.cat(pooled, 1), 0.5, self.training))


class TunedCNN(nn.Module):
    def __init__(self, arch):
        super().__init__()
        self.max_region, self.bucket = max(arch.regions), 1
        self.embed = nn.Embedding(arch.vocabulary, arch.dim)
        self.convs = nn.ModuleList(nn.Conv1d(arch.dim, arch.filters, k) for k in arch.regions)
        self.out = nn.Linear(len(arch.regions) * arch.filters, arch.classes)

    def forward(self, ids):
        length = max(int((ids != 0).sum(1).max()), self.max_region)
        return self.compute_logits(ids[:, : -(-length // self.bucket) * self.bucket].contiguous())

    def compute_logits(self, ids):
        channels = self.embed(ids).transpose(1, 2)
        pooled = [conv(channels).max(2).values.relu() for conv in self.convs]
        return self.out(functional.dropout(torch.cat(pooled, 1), 0.5, self.training))


class Tutorial(BlogCNN):
    """The blog model"""

    def __init__(self, vocabulary, classes):
        sizes = {"dim": 300, "filters": 100, "regions": (3, 4, 5)}
        super().__init__(SimpleNamespace(vocabulary=vocabulary, classes=classes, **sizes))


class TwoLayers(nn.Module):
    """Two Conv1d layers, D = F = 64"""

    def __init__(self, vocabulary, classes):
        super().__init__()
        self.embed, self.out = nn.Embedding(vocabulary, 64), nn.Linear(64, classes)
        self.first, self.second = nn.Conv1d(64, 64, 3), nn.Conv1d(64, 64, 3)

    def forward(self, ids):
        maps = self.first(self.embed(ids).transpose(1, 2)).relu()
        return self.out(self.second(maps).relu().amax(2))


class Recurrent(nn.Module):
    """An LSTM, D = 100"""

    def __init__(self, vocabulary, classes):
        super().__init__()
        self.embed, self.out = nn.Embedding(vocabulary, 100), nn.Linear(100, classes)
        self.lstm = nn.LSTM(100, 100, batch_first=True)

    def forward(self, ids):
        return self.out(self.lstm(self.embed(ids))[0].amax(1))


def build_peer(peer, arch, device="cpu"):
    """The network of "blog", "tuned", "compiled" (tuned, under torch.compile) or a class."""
    if isinstance(peer, type):
        return peer(arch.vocabulary, arch.classes).to(device)
    model = (BlogCNN if peer == "blog" else TunedCNN)(arch).to(device)
    if peer == "compiled":
        # The convolution is compiled again for each length, even with dynamic=True. Rounding
        # lengths up keeps their number under the limit past which PyTorch stops compiling.
        torch.compiler.reset()
        model.compute_logits, model.bucket = torch.compile(model.compute_logits, dynamic=False), 8
    return model


def create_training_step(model, static=False):
    """Return a function that trains the peer on one batch."""
    model.embed.weight.requires_grad_(not static)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if type(model) is BlogCNN:
        optimizer = torch.optim.Adadelta(trained, rho=0.95)
    else:
        optimizer = torch.optim.Adam(trained, fused=isinstance(model, TunedCNN) or None)

    def step(ids, labels):
        optimizer.zero_grad()
        functional.cross_entropy(model(ids), labels).backward()
        optimizer.step()

    return step
