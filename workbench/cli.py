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
    check = commands.add_parser("check", help="check every op's gradients on this computer")
    check.set_defaults(run=_check)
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


def _check(options: argparse.Namespace) -> None:
    from workbench.checks.survey import survey

    line, failures = "{:<30}{:<11}{:<8}{:<9}{:<14}{}".format, []
    print(line("Op", "Backend", "Device", "Dtype", "Verdict", "Largest gap"))
    for where, report in survey():
        print(line(*where, report.verdict, f"{report.max_error:.0e}"), flush=True)
        failures += [f"{', '.join(where)}: {report}"] * (report.verdict != "right")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
