"""An op is a readable formula, from which the compiler makes its kernels, and any derivative rules of its own.

``registry.py`` lists them.
"""
