"""The losses and their derivatives, row by row."""

from libc.string cimport memcpy

import numpy as np


def pad_rows(values):
    """Return a float64 copy whose last axis is padded with zeros to whole blocks."""
    row_count = values.shape[values.ndim - 1]
    padded = np.zeros((*values.shape[: values.ndim - 1], row_count + -row_count % BLOCK_SIZE))
    padded[..., :row_count] = values
    return padded


def evaluate_loss(int kind, const double[::1] parameters, y, raw):
    """Return the losses, gradients and hessians; the last two shaped as `raw`, outputs by rows."""
    if raw.shape != (parameters.shape[0], len(y)):
        raise ValueError(f"raw has shape {raw.shape}; expected {(parameters.shape[0], len(y))}.")
    cdef Loss loss = Loss(<LossKind>kind, parameters.shape[0], &parameters[0])
    cdef const double[::1] targets = pad_rows(y)
    cdef const double[:, ::1] scores = pad_rows(raw)
    cdef Py_ssize_t block, k, start, n_rows = targets.shape[0]
    results = np.empty((1 + 2 * loss.n_outputs, n_rows))
    cdef double[:, ::1] out = results, buffer = np.empty((len(results), BLOCK_SIZE))
    cdef BlockResult result = BlockResult(<Vec*>&buffer[0, 0], <Vec*>&buffer[1, 0])
    with nogil:
        for block in range(n_rows // BLOCK_SIZE):
            start = block * BLOCK_SIZE
            evaluate_block(&loss, &targets[start], &scores[0, start], n_rows, &result)
            for k in range(out.shape[0]):
                memcpy(&out[k, start], &buffer[k, 0], BLOCK_SIZE * sizeof(double))
    return results[0, : len(y)], results[1::2, : len(y)], results[2::2, : len(y)]
