"""Multiclass SVM hinge loss, the naive version with loops."""

import numpy as np

rng = np.random.default_rng(1)
X_train = rng.normal(size=(25, 8))
X_train -= X_train.mean(axis=0)
X_train = np.hstack([X_train, np.ones((25, 1))])  # bias trick
y_train = rng.integers(0, 5, 25)

params = rng.normal(size=(9, 5)) * 0.3


def svm_loss_naive(W, X, y, reg):
    num_classes = W.shape[1]
    num_train = X.shape[0]
    total = 0.0
    for i in range(num_train):
        scores = X[i].dot(W)
        correct = scores[y[i]]
        for j in range(num_classes):
            if j == y[i]:
                continue
            margin = scores[j] - correct + 1
            if margin > 0:
                total += margin
    total /= num_train
    total += reg * np.sum(np.square(W))
    return total


def loss(params):
    return svm_loss_naive(params, X_train, y_train, 0.01)
