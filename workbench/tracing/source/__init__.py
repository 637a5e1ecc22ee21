"""Reaching the calls for which NumPy has no hook, such as ``np.array([a, b])`` and ``math.exp(x)``.

``rewriting`` makes a version of a function's code that reports to ``hooks``. ``following`` gives the
user's functions that code while a transform runs, and ``calling`` is how a transform runs one.
"""
