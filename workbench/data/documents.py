"""Files that users keep: JSON that names its format and version, and is replaced whole or not at all."""

import json
import os
import stat
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

Source: TypeAlias = str | os.PathLike[str] | IO[Any]
Thing = TypeVar("Thing")

VERSIONS = {"schema": 2, "model": 2}  # The newest. Each only adds keys to the one before.


def as_text(kind: str, body: dict[str, Any], version: int) -> str:
    header = {"format": f"gradient-workbench {kind}", "version": version}
    return lay_out(header | body) + "\n"


def lay_out(value: Any, indent: str = "") -> str:
    """JSON with each list on one line, so that a column of a table is a line of the file."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    lines = [f"{inner}{lay_out(key)}: {lay_out(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def write(path: str | os.PathLike[str], text: str) -> None:
    """Write beside the file and then rename, so that a failure leaves the old one as it was."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        old = target.stat() if target.exists() else None
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
            if old:
                _copy_access(old, draft)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Nothing was saved: {error.strerror}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    """The new file may be read by whoever could read the old one, and by nobody else."""
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(draft, old.st_uid, -1)
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    with suppress(OSError):  # Some file systems have no modes.
        draft.chmod(mode)


def read(source: Source, kind: str, build: Callable[[dict[str, Any]], Thing]) -> Thing:
    """What ``build`` makes of a file's body. Whatever is wrong with the file is a ValueError."""
    content = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source.read()
    repair = "Get a fresh copy, or save it again."
    try:
        body = json.loads(content, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The {kind} file is damaged, or is not JSON: {error}. {repair}") from None
    found = body.pop("format", None) if isinstance(body, dict) else None
    if found != f"gradient-workbench {kind}":
        raise ValueError(f"This is not a {kind} file: its format is {found!r:.60}. Choose another.")
    version = body.pop("version", None)
    if isinstance(version, int) and version > VERSIONS[kind]:
        raise ValueError(
            f"The {kind} file has version {version}, and this workbench reads up to "
            f"{VERSIONS[kind]}. Upgrade gradient-workbench."
        )
    try:
        if version not in range(1, VERSIONS[kind] + 1):
            raise ValueError(f"its version is {version!r:.60}")
        return build(body)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The {kind} file is damaged: {cause}. {repair}") from None


def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Python's own reader would keep the last of two equal keys, in silence."""
    body: dict[str, Any] = {}
    for key, value in pairs:
        if key in body:
            raise ValueError(f"the key {key!r} is there twice")
        body[key] = value
    return body
