"""Where a formula loses its digits: run it as NumPy would, again with more, and compare each step.

``checker`` is the whole procedure. ``exact`` and ``wider`` make the second run, ``digits`` measures a
result against it, ``blame`` walks back from the worst entry, and ``repairs`` tries other formulas.
"""
