import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.support.networks import framework

ROOT = Path(__file__).parents[1]


def modules_after(code):
    script = f"import sys, workbench as wb\n{code}\nprint(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def public_names():
    for name in wb.__all__:
        if name in ("data", "optim", "privacy", "problems", "plots", "dashboards"):
            yield from (f"{name}.{inner}" for inner in getattr(wb, name).__all__)
        else:
            yield name


def test_importing_loads_nothing_heavy():
    assert not {"scipy", "numba", "pandas", "panel"} & set(modules_after(""))


def test_small_inputs_never_wait_for_a_compiler():
    loaded = modules_after("wb.box_cox([1.0], 0.5); wb.softmax_cross_entropy([1.0, 2], [0, 1])")
    assert "numba" not in loaded


def test_the_numerics_need_no_drawing_library():
    names = "wb.privacy_tradeoff, wb.fit_box_cox, wb.descend, wb.sweep, wb.problems, wb.curvature"
    assert not {"panel", "bokeh", "matplotlib"} & set(modules_after(names))


def test_no_module_has_the_name_of_an_exported_function():
    found = pkgutil.walk_packages(wb.__path__, "workbench.")
    modules = {module.name.rpartition(".")[2] for module in found}
    assert not modules & {name.rpartition(".")[2] for name in public_names()}


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    missing = [n for n in public_names() if not re.search(rf"[`.]{n.rpartition('.')[2]}\b", page)]
    assert not missing


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_docs_code_runs_and_their_links_lead_somewhere(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```py(?:thon)?\n(.*?)```", text, re.DOTALL))
    (script := tmp_path / "page.py").write_text(code, encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    if "import torch" in code:
        framework("torch")
    runpy.run_path(str(script))


def test_the_manual_lists_the_functions_that_are_traced():
    script = runpy.run_path(str(ROOT / "docs" / "refresh.py"))
    text = script["PAGE"].read_text(encoding="utf-8")
    for module in script["MODULES"]:
        listed = re.search(rf"^\| `{module}` \| (.*) \|$", text, re.MULTILINE)[1].replace("\\", "")
        assert listed.split(", ") == script["covered"](module), "Run docs/refresh.py."
