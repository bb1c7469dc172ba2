"""Machine learning."""

import numpy as np

from benchmarks.case import Case, doubles, random


def transformer_block(x, w_qkv, w_out, w_up, w_down, heads):
    def normalize(h):
        return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)

    tokens, width = x.shape
    q, k, v = (
        part.reshape(tokens, heads, -1).transpose(1, 0, 2)
        for part in np.split(normalize(x) @ w_qkv, 3, axis=-1)
    )
    scores = q @ k.transpose(0, 2, 1) / (width // heads) ** 0.5
    scores = np.where(np.tril(np.ones((tokens, tokens), dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    x = x + (weights @ v).transpose(1, 0, 2).reshape(tokens, width) @ w_out
    h = normalize(x) @ w_up
    return x + 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h))) @ w_down


def transformer_inputs(tokens, heads, head):
    width = heads * head
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return random(tokens, width), *(random(*shape) / shape[0] ** 0.5 for shape in shapes), heads


def training_step(x, labels, w1, b1, w2, b2, rate):
    """One step of gradient descent on a classifier with a hidden layer. Returns the loss."""
    rows = np.arange(len(x))
    hidden = np.maximum(x @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    loss = -np.log(p[rows, labels]).mean()

    p[rows, labels] -= 1
    d_logits = p / len(x)
    d_hidden = d_logits @ w2.T
    d_hidden[hidden <= 0] = 0
    w2 -= rate * (hidden.T @ d_logits)
    b2 -= rate * d_logits.sum(axis=0)
    w1 -= rate * (x.T @ d_hidden)
    b1 -= rate * d_hidden.sum(axis=0)
    return loss


def training_inputs(batch, features, hidden, classes):
    labels = np.random.default_rng(0).integers(0, classes, batch)
    first = random(features, hidden) / features**0.5, random(hidden)
    second = random(hidden, classes) / hidden**0.5, random(classes)
    return random(batch, features, seed=1), labels, *first, *second, 0.1


def k_means_step(points, centres):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    nearest = distances.argmin(axis=1)
    moved = np.empty_like(centres)
    for k in range(len(centres)):
        moved[k] = points[nearest == k].mean(axis=0)
    return moved, nearest, distances.min(axis=1).sum()


def k_means_inputs(count, dimensions, clusters):
    points = doubles(count, dimensions)
    return points, points[:clusters].copy()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_layer(inputs, w_input, w_hidden, bias):
    """The hidden state after each step of a batch of sequences, and the last cell state."""
    steps, batch, _ = inputs.shape
    size = w_hidden.shape[0]
    h = np.zeros((batch, size), dtype=inputs.dtype)
    c = np.zeros_like(h)
    outputs = np.empty((steps, batch, size), dtype=inputs.dtype)
    for t in range(steps):
        gates = inputs[t] @ w_input + h @ w_hidden + bias
        admit, forget, candidate, emit = np.split(gates, 4, axis=1)
        c = sigmoid(forget) * c + sigmoid(admit) * np.tanh(candidate)
        h = sigmoid(emit) * np.tanh(c)
        outputs[t] = h
    return outputs, c


def lstm_inputs(steps, batch, features, size):
    weights = (random(rows, 4 * size, seed=1) / rows**0.5 for rows in (features, size))
    return random(steps, batch, features), *weights, random(4 * size)


PROGRAMS = {
    "transformer block": Case(transformer_block, transformer_inputs, (256, 4, 64)),
    "training step": Case(training_step, training_inputs, (512, 784, 256, 10)),
    "k-means step": Case(k_means_step, k_means_inputs, (20_000, 16, 12)),
    "LSTM layer": Case(lstm_layer, lstm_inputs, (50, 32, 64, 128)),
}
