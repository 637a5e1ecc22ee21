"""The button that takes a visitor's file. It arrives in pieces, and stays in memory.

Panel Material UI's own has no limit on the server, and loses files in the browser: it replaces its
input after the first one, and keeps a refused one, so that the same name cannot be chosen again.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import panel as pn
import param

from workbench.data.tables import MOST_BYTES
from workbench.plots.palette import BLUE

TOO_LARGE = (
    f"The file has more than {MOST_BYTES / 1e6:g} MB, the limit for an upload. Upload a part of it, "
    "or read it in Python with wb.data.read_table, which has no limit."
)
STYLE = f"""
label {{ position: relative; display: flex; gap: 8px; align-items: center; justify-content: center;
         box-sizing: border-box; height: 36px; padding: 0 12px; white-space: nowrap; color: {BLUE};
         border: 1px solid {BLUE}80; border-radius: 4px; letter-spacing: .03em;
         font: 500 13px Roboto, Helvetica, Arial, sans-serif; }}
label:hover, label:has(:focus-visible) {{ border-color: {BLUE}; background: {BLUE}14; }}
label:has(:focus-visible) {{ outline: 2px solid {BLUE}; }}
svg {{ width: 20px; fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; }}
.sending svg {{ animation: pulse .5s infinite alternate; }}
@keyframes pulse {{ to {{ opacity: .2; }} }}
input {{ position: absolute; inset: 0; width: 100%; opacity: 0; font-size: 0; cursor: pointer; }}
"""


class FileButton(pn.custom.JSComponent):
    """Gives ``on_file`` the name and content of each file, or ``on_refusal`` a sentence.

    The browser sends nothing of a file past the limit. The server does not count on that.
    """

    label = param.String()
    limit = param.Integer(MOST_BYTES)
    piece = param.Integer(2_000_000)  # Bytes. Jupyter's socket closes at 10 MB.

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _stylesheets: ClassVar = [STYLE]

    def __init__(
        self,
        label: str,
        on_file: Callable[[str, bytes], None],
        on_refusal: Callable[[str], None],
        kind: str,
    ) -> None:
        super().__init__(label=label, css_classes=[kind], margin=(6, 8, 6, 0))
        self._on_file, self._on_refusal = on_file, on_refusal
        self._pick, self._is_open, self._pieces = 0, False, dict[int, bytes]()

    def _handle_msg(self, data: Any) -> None:
        """Panel may hand over messages out of order, and a new file may overtake the last one."""
        if data["pick"] > self._pick:
            self._pick, self._is_open, self._pieces = data["pick"], True, {}
        if data["pick"] < self._pick or not self._is_open:
            return
        if "data" in data:
            self._pieces[data["start"]] = bytes(data["data"])
        held = sum(map(len, self._pieces.values()))
        if max(held, data["size"]) > MOST_BYTES:
            self._close()
            self._on_refusal(TOO_LARGE)
        elif "error" in data:
            self._close()
            self._on_refusal(f"The browser could not read the file: {data['error']} Try again.")
        elif held >= data["size"]:
            content = b"".join(piece for _, piece in sorted(self._pieces.items()))
            self._close()
            self._on_file(str(data["name"]), content)

    def _close(self) -> None:
        self._is_open, self._pieces = False, {}
        self._send_msg(self._pick)
