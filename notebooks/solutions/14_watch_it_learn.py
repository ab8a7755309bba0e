"""Worked solutions for 14, Watch it learn."""

import torch


def logit_gradient(logits, targets):  # (N, C), (N,)
    batch_size, class_count = logits.shape
    one_hot = torch.eye(class_count)[targets]  # (N, C): a 1 at each right answer
    return (logits.softmax(dim=1) - one_hot) / batch_size  # each sentence is 1/N of the mean


def pool_gradient(maps, of_maxima):  # (N, F, W_k), (N, F)
    is_maximum = maps == maps.amax(dim=2, keepdim=True)  # (N, F, W_k): one True in each map
    return is_maximum * of_maxima.unsqueeze(2)
