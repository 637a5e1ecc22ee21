"""The ``workbench`` command."""

import argparse
import codecs
import contextlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="workbench", description="See, sweep and verify the numerics of machine learning."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve = commands.add_parser("serve", help="serve the dashboards, to this computer or a class")
    serve.add_argument("files", nargs="*", type=Path, help="Python files with pages of your own")
    serve.add_argument("--port", type=_port, default=5006, help="default 5006; 0 picks a free one")
    serve.add_argument(
        "--address",
        default="127.0.0.1",
        help="default 127.0.0.1, this computer alone; 0.0.0.0 lets in every network that it is on",
    )
    serve.add_argument("--password", type=_password, help="one password for all visitors")
    serve.add_argument(
        "--public-url",
        type=_url,
        metavar="URL",
        help="what visitors open, behind a proxy or a tunnel",
    )
    serve.add_argument(
        "--workers",
        type=_workers,
        metavar="N",
        help="processes; default one for each core, up to 4",
    )
    serve.add_argument("--no-browser", action="store_true", help="only print the address")
    serve.set_defaults(run=_serve)
    lab = commands.add_parser(
        "lab",
        help="copy the lessons to a folder, and open JupyterLab there",
        epilog="Options after -- go to JupyterLab, as in: workbench lab -- --port 9999 --no-browser",
    )
    lab.add_argument(
        "folder", nargs="?", type=Path, default="workbench-lessons", help="default %(default)s"
    )
    lab.add_argument(
        "--lessons",
        type=Path,
        metavar="FOLDER",
        help="hand out the notebooks and data in this folder, in the place of the built-in lessons",
    )
    lab.set_defaults(run=_lab)
    check = commands.add_parser("check", help="check every op's gradients on this computer")
    check.set_defaults(run=_check)
    predict = commands.add_parser("predict", help="add a saved model's predictions to a table")
    predict.add_argument("model", type=Path, help="a model file")
    predict.add_argument("table", type=Path, help="CSV, TSV, a workbook or Parquet")
    predict.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="a CSV file; default the screen"
    )
    predict.add_argument(
        "--read",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="how to read it, as in skip_rows=2",
    )
    predict.set_defaults(run=_predict)
    words = list(sys.argv[1:] if arguments is None else arguments)
    end = words.index("--") if words[:1] == ["lab"] and "--" in words else len(words)
    options = parser.parse_args(words[:end], argparse.Namespace(for_jupyter=words[end + 1 :]))
    with contextlib.suppress(KeyboardInterrupt):
        options.run(options)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number from 0 to 65535.")
    return int(text)


def _workers(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 64:
        raise argparse.ArgumentTypeError(f"Give a number from 1 to 64, not {text!r}.")
    return int(text)


def _url(text: str) -> str:
    found = re.fullmatch(r"https?://[\w.-]+(?::(\d+))?(/[\w.~%/-]*)?", text)
    if not found or int(found[1] or 0) > 65535:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not the site's address. Give one such as https://example.edu/class/"
        )
    return text


def _password(text: str) -> str:
    if not text or text != text.strip():
        raise argparse.ArgumentTypeError("It is empty, or has a space at an end. Choose another.")
    return text


def _serve(options: argparse.Namespace) -> None:
    # Panel is slow to import, and --help need not wait.
    from workbench.dashboards.serving.server import CannotServeError, serve

    try:
        serve(
            options.files,
            address=options.address or "127.0.0.1",
            port=options.port,
            password=options.password,
            public_url=options.public_url,
            workers=options.workers,
            open_browser=not options.no_browser,
        )
    except CannotServeError as error:
        sys.exit(str(error))


def _lab(options: argparse.Namespace) -> None:
    from jupyterlab.labapp import LabApp

    from workbench.lessons import hand_out

    folder = options.folder.expanduser().resolve()
    try:
        first, kept = hand_out(folder, options.lessons and options.lessons.expanduser().resolve())
    except ValueError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(
            f"Cannot copy the lessons to {folder}: {error}. Mend that, or name another folder."
        )
    print(f"The lessons are in {folder}. Start with {first}.", flush=True)
    if kept:
        print(f"Kept as they were: {', '.join(kept)}. Rename one to get a fresh copy.", flush=True)
    offline = [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
    ]
    LabApp.launch_instance([f"--ServerApp.root_dir={folder}", *offline, *options.for_jupyter])


def _check(options: argparse.Namespace) -> None:
    from workbench.checks.survey import survey

    line, failures = "{:<30}{:<11}{:<8}{:<9}{:<14}{}".format, []
    print(line("Op", "Backend", "Device", "Dtype", "Verdict", "Largest gap"))
    for where, report in survey():
        print(line(*where, report.verdict, f"{report.max_error:.0e}"), flush=True)
        if report.verdict != "right":
            failures.append(f"{', '.join(where)}: {report}")
    if failures:
        sys.exit("\n".join(failures))


def _predict(options: argparse.Namespace) -> None:
    from workbench.privacy.predictions import predict_file

    typed = dict(pair.partition("=")[::2] for pair in options.read)
    try:
        table, remarks = predict_file(options.model, options.table, options.output, typed)
    except (ValueError, OSError) as error:
        sys.exit(str(error))
    print(*remarks, sep="\n", file=sys.stderr)
    if not options.output:
        sys.stdout.buffer.write(table.removeprefix(codecs.BOM_UTF8))


if __name__ == "__main__":
    main()
