"""Use an installed wheel: its data files are there, and every dashboard computes."""

import sys
from pathlib import Path

import workbench as wb

package = Path(wb.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "notebooks" / "00-tour.ipynb").exists()
assert len(list(package.rglob("*.cu"))) == 3
for name in wb.dashboards.__all__:
    getattr(wb.dashboards, name)()
print("The wheel works.")
