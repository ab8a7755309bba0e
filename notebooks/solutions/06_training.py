"""Worked solutions for 06, Training."""

from torch.nn.functional import cross_entropy


def train_step(model, optimizer, ids, targets):
    optimizer.zero_grad()  # backward adds to whatever gradients are already there
    loss = cross_entropy(model(ids), targets)  # it takes logits, and applies softmax itself
    loss.backward()
    optimizer.step()
    return loss.item()


def early_stop(scores, patience):
    best_epoch = 1
    for epoch, score in enumerate(scores, start=1):
        if score > scores[best_epoch - 1]:
            best_epoch = epoch
        if epoch - best_epoch >= patience:
            break  # a better epoch may lie ahead, but we will never know
    return best_epoch


def dropout(features, keep, p):
    # A fraction 1 − p survives, so dividing by 1 − p restores the average.
    return features * keep / (1 - p)


def norm_constraint(weights, limit):  # (C, 3F)
    # The factor is below 1 only for a row that is too long. Its direction does not change.
    norms = weights.norm(dim=1, keepdim=True)  # (C, 1)
    return weights * (limit / norms).clamp(max=1)
