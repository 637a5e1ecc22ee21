"""Cases that only repeat a feature with other options, and so wait for ``--exhaustive``."""

import pytest


def further(*cases):
    """Mark each case, which is a value or a tuple of values, for `pytest.mark.parametrize`."""
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*row, marks=pytest.mark.exhaustive) for row in rows]


def a_quarter(cases, start):
    """Every fourth case, with the others marked. Each check of one table takes another ``start``."""
    return [case if k % 4 == start else further(case)[0] for k, case in enumerate(cases)]
