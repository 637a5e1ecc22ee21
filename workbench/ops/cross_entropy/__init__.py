"""Softmax cross entropy, softmax and log-softmax."""
