"""A right NumPy answer for each portable exercise whose lesson uses tensors."""

import numpy as np

from cnnviz.course import numpy_layers as nn

ANSWERS = {}


def register_answer(function):
    ANSWERS[function.__name__.replace("_", "-")] = function
    return function


@register_answer
def pad_batch(rows):
    return np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])


@register_answer
def embed(table, ids):
    return table[ids]


@register_answer
def channel_axis(words):
    return np.expand_dims(words, 1)


@register_answer
def window_scores(matrix, kernel, bias):
    k = len(kernel)
    return np.array([(matrix[i : i + k] * kernel).sum() for i in range(len(matrix) - k + 1)]) + bias


@register_answer
def conv1d_layout(words):
    return words.transpose(0, 2, 1)


@register_answer
def phrase_detector(table, first, second):
    return np.stack([table[first], table[second]]), -1


@register_answer
def one_max(maps):
    return maps.max(axis=2, keepdims=True)


@register_answer
def window_mask(lengths, region, width):
    return np.arange(width) <= lengths[:, None] - region


@register_answer
def masked_max(maps, mask):
    return np.where(mask[:, None, :, None], maps, -np.inf).max(axis=2, keepdims=True)


@register_answer
def k_max(maps, keep):
    positions = np.sort(np.argsort(-maps, axis=2)[:, :, :keep], axis=2)
    return np.take_along_axis(maps, positions, axis=2)


@register_answer
def make_conv(filters, dim, region, padding):
    return nn.Conv2d(1, filters, kernel_size=(region, dim), padding=(padding, 0))


@register_answer
def join_branches(pooled):
    return np.concatenate(pooled, axis=1)[:, :, 0, 0]


@register_answer
def dropout(features, keep, p):
    return features * keep / (1 - p)


@register_answer
def norm_constraint(weights, limit):
    return weights * np.minimum(1, limit / np.linalg.norm(weights, axis=1, keepdims=True))


@register_answer
def nearest_words(table, word, count):
    unit_rows = table / np.linalg.norm(table, axis=1, keepdims=True)
    return np.argsort(-unit_rows @ unit_rows[word])[1 : count + 1]


@register_answer
def pretrained_table(start, words, vectors):
    return np.stack([vectors.get(word, row) for word, row in zip(words, start, strict=True)])


@register_answer
def two_channels(ids, tuned, frozen):
    return np.stack([tuned[ids], frozen[ids]], axis=1)


@register_answer
def winning_windows(maps, ids, k):
    return ids[maps.argmax(axis=1)[:, None] + np.arange(k)]


@register_answer
def contributions(features, weight):
    return (weight * features).T


@register_answer
def leave_one_out(ids):
    return np.stack([np.delete(ids, index) for index in range(len(ids))])


@register_answer
def tap_products(words, weight):
    return np.einsum("ud,fjd->ujf", words, weight)


@register_answer
def window_sums(products):
    length, region, _ = products.shape
    return sum(products[j : j + 1 + length - region, j] for j in range(region))


@register_answer
def winner_gradient(matrix, region, winner, gradient):
    return gradient * matrix[winner : winner + region]


@register_answer
def gated_unit(maps):
    values, gates = np.split(maps, 2, axis=1)
    return values / (1 + np.exp(-gates))


@register_answer
def batch_norm(maps):
    return (maps - maps.mean((0, 2), keepdims=True)) / maps.std((0, 2), keepdims=True)


@register_answer
def logit_gradient(logits, targets):
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return (probabilities - np.eye(logits.shape[1])[targets]) / len(logits)


@register_answer
def pool_gradient(maps, of_maxima):
    return (maps == maps.max(axis=2, keepdims=True)) * of_maxima[:, :, None]
