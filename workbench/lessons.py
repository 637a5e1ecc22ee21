"""Hand out the lessons. A student's own work is never written over."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def originals() -> list[Path]:
    """A wheel has the lessons inside the package, and a checkout beside it."""
    inside = PACKAGE / "notebooks"
    return sorted((inside if inside.is_dir() else PACKAGE.parent / "notebooks").glob("*.ipynb"))


def hand_out(folder: Path) -> list[str]:
    """Copy the lessons into the folder, and give the names of those that were changed there and kept."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for original in originals():
        copy = folder / original.name
        if not copy.exists():
            copy.write_bytes(original.read_bytes())
        elif copy.read_bytes() != original.read_bytes():
            kept.append(copy.name)
    return kept
