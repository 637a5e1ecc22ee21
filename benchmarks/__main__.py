import argparse
import importlib
import platform
from importlib.metadata import distributions

from workbench.arrays.threads import thread_count

SUITES = (
    "ops",
    "compiler",
    "autodiff",
    "programs",
    "checker",
    "precision",
    "training",
    "privacy",
    "tables",
    "paint",
    "classroom",
    "startup",
    "gpu",
)
PACKAGES = ("numpy", "llvmlite", "numba", "scipy", "scikit-learn", "torch", "jax", "autograd")


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the tables of docs/performance.md.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"There is no suite {unknown.pop()!r}. Choose from {', '.join(SUITES)}.")

    installed = {package.name.lower(): package.version for package in distributions()}
    print(f"{platform.machine()}, {thread_count()} threads, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'is not installed')}" for name in PACKAGES))
    for suite in chosen:
        print(f"\n## {suite}\n", flush=True)
        importlib.import_module(f"benchmarks.{suite}").main()


if __name__ == "__main__":
    main()
