"""An op is a readable formula, which the compiler turns into kernels, with its derivative rules.

``registry.py`` lists them.
"""
