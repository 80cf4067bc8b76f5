"""The papers' formulas with plain loops, for one text with no padding.

Each function takes a network only for its parameters, and gives logits and token weights.
"""

import numpy as np


def array(parameter):
    return parameter.detach().double().numpy()


def linear(layer, vector):
    return array(layer.weight) @ vector + (0 if layer.bias is None else array(layer.bias))


def relu(vector):
    return np.maximum(vector, 0)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def embed(table, ids):
    return [array(table.weight)[each] for each in ids]


def under_window(position, width, length):
    first = position - (width - 1) // 2
    return [(tap, first + tap) for tap in range(width) if 0 <= first + tap < length]


def convolve(kernel, bias, vectors):
    return [
        relu(
            bias
            + sum(
                vectors[at] @ kernel[tap] for tap, at in under_window(t, len(kernel), len(vectors))
            )
        )
        for t in range(len(vectors))
    ]


def kernels_of(convolution):
    kernels = [array(each) for each in convolution.kernels]
    return list(zip(kernels, np.split(array(convolution.bias), len(kernels)), strict=True))


def pool_windows(kernels, vectors, max_filters):
    """The pooled values, and how much of them came from windows over each token."""
    pooled, attribution = [], np.zeros(len(vectors))
    for kernel, bias in kernels:
        outputs = convolve(kernel, bias, vectors)
        for index in range(len(bias)):
            values = [output[index] for output in outputs]
            if index < max_filters:
                # Positions within 1% of the maximum share it.
                claims = relu(np.array(values) - 0.99 * max(values))
                earned = dict(enumerate(max(values) * claims / (claims.sum() or 1)))
            else:
                earned = {t: value / len(values) for t, value in enumerate(values)}
            pooled.append(sum(earned.values()))
            for t, value in earned.items():
                covered = under_window(t, len(kernel), len(vectors))
                for _, at in covered:
                    attribution[at] += value / len(covered)
    return pooled, attribution


def lstm(cell, vectors):
    hidden = memory = np.zeros(cell.hidden_size)
    states = []
    for vector in vectors:
        summed = array(cell.weight_ih_l0) @ vector + array(cell.weight_hh_l0) @ hidden
        i, f, g, o = np.split(summed + array(cell.bias_ih_l0) + array(cell.bias_hh_l0), 4)
        memory = memory / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        hidden = np.tanh(memory) / (1 + np.exp(-o))
        states.append(hidden)
    return states


def read_both_ways(recurrence, vectors):
    """Each token's joined states, and each direction's final state."""
    runs = [
        lstm(cell, vectors[::step]) for cell, step in zip(recurrence.cells, (1, -1), strict=False)
    ]
    in_order = [run[::step] for run, step in zip(runs, (1, -1), strict=False)]
    return [np.concatenate(each) for each in zip(*in_order, strict=True)], np.concatenate(
        [run[-1] for run in runs]
    )


def attend(attention, states):
    return softmax(
        [linear(attention.context, np.tanh(linear(attention.project, h)))[0] for h in states]
    )


def weighted_sum(weights, states):
    return sum(weight * state for weight, state in zip(weights, states, strict=True))


def mwmpcnn(network, settings, ids):
    max_filters = settings.filters if settings.pooling == "max" else settings.filters // 2
    vectors = embed(network.tables[0], ids)
    pooled, attribution = pool_windows(kernels_of(network.convolution), vectors, max_filters)
    return linear(
        network.head[-1], relu(linear(network.head[0], pooled))
    ), attribution / attribution.sum()


def iablstm(network, settings, ids):
    states, final = read_both_ways(network.recurrence, embed(network.tables[0], ids))
    weights = np.full(len(ids), 1 / len(ids))
    if settings.pooling == "attention":
        weights = attend(network.attention, states)
    summary = final if settings.pooling == "last" else weighted_sum(weights, states)
    return linear(network.head[-1], summary), weights


def word_attention(layer, decay, vectors):
    ((source, source_bias),), ((target, target_bias),) = map(
        kernels_of, (layer.source, layer.target)
    )
    joined_matrix, matrix = np.vstack([source[0], target[0]]), np.zeros((len(vectors),) * 2)
    for i, own in enumerate(vectors):
        others = [j for j in range(len(vectors)) if j != i]
        scores = []
        for j in others:
            hidden = np.tanh(
                np.concatenate([own, vectors[j]]) @ joined_matrix + source_bias + target_bias
            )
            scores.append((1 - decay) ** (abs(j - i) - 1) * linear(layer.context, hidden)[0])
        matrix[i, others] = softmax(scores)
    return matrix


def at_doucnn(network, settings, ids):
    pooled, attribution = [], np.zeros(len(ids))
    for channel, table in enumerate(network.tables):
        vectors, kernels = embed(table, ids), kernels_of(network.over_words[channel])
        if settings.attention:
            matrix = word_attention(network.attentions[channel], settings.distance_decay, vectors)
            vectors = [
                np.concatenate([h, weighted_sum(row, vectors)])
                for h, row in zip(vectors, matrix, strict=True)
            ]
            halves = zip(kernels, kernels_of(network.over_contexts[channel]), strict=True)
            kernels = [(np.concatenate([h, m], axis=1), b + c) for (h, b), (m, c) in halves]
        own, from_pooling = pool_windows(kernels, vectors, settings.filters)
        pooled += own
        attribution += matrix.sum(axis=0) if settings.attention else from_pooling
    return linear(network.head[-1], pooled), attribution / attribution.sum() if len(ids) > 1 else [
        1
    ]


def dac_rnn(network, settings, ids):
    vectors, summaries, weights = embed(network.tables[0], ids), [], []
    uniform = np.full(len(ids), 1 / len(ids))
    if settings.channels != "convolutional":
        channel = network.channels[0]
        states, final = read_both_ways(channel.recurrence, vectors)
        weights.append(attend(channel.attention, states) if settings.attention else uniform)
        summaries.append(weighted_sum(weights[-1], states) if settings.attention else final)
    if settings.channels != "recurrent":
        channel = network.channels[-1]
        (first,), (second,) = kernels_of(channel.first), kernels_of(channel.second)
        c1 = convolve(*first, vectors)
        c3 = c1 + convolve(*second, c1) + convolve(*second, vectors)
        shares = attend(channel.attention, c3) if settings.attention else np.ones(len(c3))
        summaries.append(
            np.max([share * row for share, row in zip(shares, c3, strict=True)], axis=0)
        )
        weights.append(shares.reshape(3, -1).sum(axis=0) / shares.sum())
    hidden = relu(linear(network.head[0], np.concatenate(summaries)))
    return linear(network.head[-1], hidden), np.mean(weights, axis=0)


def cnnsvm(network, settings, ids):
    outputs = convolve(*kernels_of(network.convolution)[0], embed(network.tables[0], ids))
    pairs = [outputs[start : start + 2] for start in range(0, len(ids), 2)]
    pooled = [np.max(pair, axis=0) for pair in pairs]
    shares = attend(network.attention, pooled)
    logits = linear(network.head, relu(linear(network.dense[0], weighted_sum(shares, pooled))))
    return logits, [
        share / len(pair) for share, pair in zip(shares, pairs, strict=True) for _ in pair
    ]


FORMULAS = {
    "mwmpcnn": mwmpcnn,
    "iablstm": iablstm,
    "at-doucnn": at_doucnn,
    "textcnn": at_doucnn,
    "dac-rnn": dac_rnn,
    "cnnsvm": cnnsvm,
}
