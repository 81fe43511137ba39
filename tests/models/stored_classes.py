"""User-defined classes that stored pickles refer to. Their module and names must not change."""

import numpy as np

import treecore


class MedianLeaf:
    def fit(self, X, y):
        self.median = np.median(y)

    def predict(self, X):
        return np.full(len(X), self.median)


class FrequencyLeaf:
    def fit(self, X, y):
        self.labels, counts = np.unique(y, return_counts=True)
        self.frequencies = counts / counts.sum()

    def predict(self, X):
        return np.full(len(X), self.labels[self.frequencies.argmax()])

    def predict_proba(self, X):
        return np.tile(self.frequencies, (len(X), 1))


def compute_absolute_error(model, X, y, sample_weight):
    return sample_weight @ np.abs(y - model.predict(X))


class UserSubclass(treecore.RegressionTree):
    def __init__(self, max_depth=3, tag="default"):
        super().__init__(max_depth=max_depth)
        self.tag = tag
