"""Worked solutions for 12, Deeper networks."""


def receptive_field(layers):
    span, step = 1, 1  # the words under one cell, and from one cell to the next
    for k, stride, dilation in layers:
        span += (k - 1) * dilation * step  # the kernel's extent, in words
        step *= stride  # a stride affects only the later layers
    return span


def gated_unit(maps):  # (N, 2F, L)
    values, gates = maps.chunk(2, dim=1)  # each (N, F, L)
    return values * gates.sigmoid()


def batch_norm(maps):  # (N, F, L)
    # A filter is the same at every position, so its cells in all the sentences count together.
    mean = maps.mean(dim=(0, 2), keepdim=True)  # (1, F, 1)
    deviation = maps.std(dim=(0, 2), keepdim=True, correction=0)
    return (maps - mean) / deviation  # PyTorch adds 0.00001 to the variance, in case it is 0
