"""Skip-gram word2vec with negative sampling."""

import numpy as np

rng = np.random.default_rng(7)
words = ["the", "cat", "dog", "sat", "ran", "on", "mat", "park", "in", "a"]
word2Ind = dict(zip(words, range(len(words))))
corpus = [words[i] for i in rng.integers(0, len(words), 20)]
windowSize = 2
K = 4
negatives = rng.integers(0, len(words), size=(len(corpus), K))

# first half: center vectors, second half: outside vectors
params = rng.random((2 * len(words), 6)) - 0.5


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def negSamplingLoss(centerVec, outsideIdx, outsideVectors, negIdx):
    negIdx = [k for k in negIdx if k != outsideIdx]
    J = -np.log(sigmoid(np.dot(outsideVectors[outsideIdx], centerVec)))
    J -= np.sum(np.log(sigmoid(-outsideVectors[negIdx].dot(centerVec))))
    return J


def loss(params):
    n = params.shape[0] // 2
    centerVectors, outsideVectors = params[:n, :], params[n:, :]
    losses = []
    for pos, word in enumerate(corpus):
        context = corpus[max(0, pos - windowSize) : pos] + corpus[pos + 1 : pos + 1 + windowSize]
        vc = centerVectors[word2Ind[word]]
        for w in context:
            losses.append(negSamplingLoss(vc, word2Ind[w], outsideVectors, negatives[pos]))
    return np.mean(losses)
