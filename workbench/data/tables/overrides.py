"""The overrides of `read_table`, from text that was typed in a box or on a command line."""

import csv
import io
from collections.abc import Callable, Mapping
from typing import Any

from workbench.arrays.arguments import check_choice


def split_names(line: str) -> list[str]:
    """Names with commas between them. One that holds a comma is in double quotes, as in CSV."""
    try:
        rows = csv.reader(io.StringIO(line), skipinitialspace=True)
        return [name for row in rows for name in row]
    except csv.Error:
        return [line]


def _truth(typed: str) -> bool | str:
    return {"true": True, "false": False}.get(typed.lower(), typed)


def _count(typed: str) -> int | str:
    return int(typed) if typed.isdecimal() else typed


def _listed(typed: str) -> list[str]:
    return [word.strip("'\" ") for word in split_names(typed.strip("[]"))]


# How the text of each box becomes an override of `read_table`. An empty box leaves it to the reader.
OVERRIDES: dict[str, Callable[[str], Any]] = {
    "separator": lambda typed: {"\\t": "\t", "tab": "\t", "space": " "}.get(typed, typed),
    "decimal": str,
    "encoding": str,
    "header": _truth,
    "skip_rows": _count,
    "skip_footer": _count,
    "skip_subtotals": _truth,
    "sheet": str,
    "names": _listed,
    "text": _listed,
    "missing": _listed,
}


def overrides_from(typed: Mapping[str, str]) -> dict[str, Any]:
    for name in typed:
        check_choice("An override", name, OVERRIDES)
    # A message says decimal=",", and whoever copies that brings the quotes along.
    return {name: OVERRIDES[name](_unquoted(x)) for name, x in sorted(typed.items()) if x}


def _unquoted(typed: str) -> str:
    is_quoted = typed[0] in "'\"" and typed.count(typed[0]) == 2 and typed[-1] == typed[0]
    return typed[1:-1] if is_quoted else typed
