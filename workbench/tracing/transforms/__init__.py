"""Transforms take a function and give another. Each is a short interpreter of the primitives."""
