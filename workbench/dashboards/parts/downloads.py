"""Files that a visitor takes away. Each is made in memory, when its button is pressed."""

import io
from collections.abc import Callable
from typing import Any

import panel_material_ui as mui


def download(label: str, filename: str, make: Callable[..., bytes]) -> Any:
    return mui.FileDownload(
        callback=lambda: io.BytesIO(make()),
        filename=filename,
        label=label,
        size="small",
        margin=(6, 8, 6, 0),
    )
