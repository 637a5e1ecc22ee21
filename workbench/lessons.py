"""Hand out the lessons, ours or a teacher's. A student's own work is never written over."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent
# Hidden files, which include Jupyter's checkpoints, and what editors and systems leave behind.
LITTER = (
    ".*", "*~", "~$*", "*.pyc", "*-checkpoint.ipynb", "__pycache__", "__MACOSX", "Thumbs.db",
    "desktop.ini",
)  # fmt: skip


def originals() -> list[Path]:
    """A wheel has the lessons inside the package, and a checkout beside it."""
    inside = PACKAGE / "notebooks"
    return sorted((inside if inside.is_dir() else PACKAGE.parent / "notebooks").glob("*.ipynb"))


def hand_out(folder: Path, source: Path | None = None) -> tuple[str, list[str]]:
    """Copy our lessons, or all that is in ``source``, into the folder.

    It gives the name of the first notebook, and the names of files that differ there and were kept.
    """
    course = {Path(p.name): p for p in originals()} if source is None else _course(source, folder)
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for name, original in course.items():
        copy = folder / name
        in_the_way = any(os.path.lexists(up) and not up.is_dir() for up in copy.parents)
        if not in_the_way and not os.path.lexists(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            # A copy that was cut short must not pass for the student's work next time.
            shutil.copyfile(original, unfinished := copy.with_name(f".{copy.name}.copying"))
            unfinished.replace(copy)
        elif not (copy.is_file() and filecmp.cmp(copy, original, shallow=False)):
            kept.append(name.as_posix())
    first = min((n for n in course if n.suffix == ".ipynb"), key=lambda n: (len(n.parts), n))
    return first.as_posix(), kept


def _course(source: Path, folder: Path) -> dict[Path, Path]:
    """A teacher's files, by their names in the student's folder."""
    if not source.is_dir():
        raise ValueError(f"{source} is not a folder. Give --lessons the folder with the notebooks.")
    if _holds(source, folder) or _holds(folder, source):
        raise ValueError(
            f"The lessons in {source} cannot be copied to {folder}: the two are the same, or one is "
            "inside the other. Name a separate folder, as in: workbench lab ~/course --lessons FOLDER"
        )
    course = {path.relative_to(source): path for path in _files(source)}
    if not any(name.suffix == ".ipynb" for name in course):
        raise ValueError(f"{source} has no notebooks. Give --lessons a folder with .ipynb files.")
    return course


def _holds(outer: Path, inner: Path) -> bool:
    places = (inner.resolve(), *inner.resolve().parents)
    return outer.exists() and any(place.exists() and place.samefile(outer) for place in places)


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, unless they lead back to a folder that is being read."""
    above = (*above, folder)
    for path in sorted(folder.iterdir()):
        if any(map(path.match, LITTER)):
            continue
        if path.is_file():
            yield path
        elif not path.exists():
            raise ValueError(f"{path} is a link to nothing. Mend it or remove it.")
        elif path.is_dir() and not any(_holds(path, up) for up in above):
            yield from _files(path, above)
