"""The ``workbench`` command."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="workbench", description="See, sweep and verify the numerics of machine learning."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve = commands.add_parser("serve", help="serve the dashboards on this computer")
    serve.add_argument("--port", type=_port, default=5006, help="default 5006; 0 picks a free one")
    serve.add_argument("--no-browser", action="store_true", help="only print the address")
    serve.set_defaults(run=_serve)
    options = parser.parse_args(arguments)
    with contextlib.suppress(KeyboardInterrupt):
        options.run(options)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number from 0 to 65535.")
    return int(text)


def _serve(options: argparse.Namespace) -> None:
    from workbench.dashboards.site import serve  # Panel is slow to import; --help need not wait.

    try:
        serve(port=options.port, open_browser=not options.no_browser)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        sys.exit(f"Cannot serve on port {options.port}: {reason}. Choose another with --port.")


if __name__ == "__main__":
    main()
