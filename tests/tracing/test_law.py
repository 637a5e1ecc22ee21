"""The one law: a transform gives plain NumPy's value and its true derivative, or it raises.

Random programs of views, writes and aliases are written to a file, so that they have source. They are
polynomials and sines, so a complex step through plain NumPy gives their derivatives to rounding.
"""

import importlib.util
import re
import warnings

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further

VIEWS = [
    "{a}", "{a}[1:]", "{a}[::-1]", "{a}[..., ::2]", "{a}[0]", "{a}[..., -1]", "{a}.T", "{a}[None]",
    "{a}.reshape(-1)", "{a}.ravel()", "{a}.reshape(2, -1)", "{a}.squeeze()", "np.flip({a})",
    "np.asarray({a})", "{a}.astype({a}.dtype, copy=False)", "np.einsum('...->...', {a})",
    "np.einsum('ii->i', {a})", "np.swapaxes({a}, 0, -1)", "np.ascontiguousarray({a})", "box[0]",
    "holder.kept", "{a}.reshape(-1, 2, order='F')",
]  # fmt: skip
VALUES = [
    "{a}.copy()", "{a}.flatten()", "np.array({a})", "{a}[[0, 0, -1]]", "{a}[..., [1, 0]]", "{a} * {b}",
    "np.sin({a})", "{a} + 1", "np.array([{s}, {t}])", "np.stack([{a}, {a}])", "np.zeros_like({a})",
    "np.zeros((2, 2), x.dtype)", "np.ones(4, x.dtype)", "np.ones((2, 4), x.dtype, order='F')",
    "{a} @ {b}", "{a}.dot({b})", "{a}[:].sum(0)", "np.copy({a})", "sum([{a}, {b}])",
]  # fmt: skip
STATEMENTS = [
    "{a}[0] = {s}", "{a}[-1] += {s}", "{a}[...] = {b}", "{a}[1:] = {a}[:-1]", "{a} += {b}", "{a} *= {s}",
    "{a} -= 0.5", "{a}[::2] *= {b}[::2]", "{a}[[0, 0]] = {s}", "{a}[[0, -1, 0]] += {s}", "{a}[0] = 0.25",
    "{a}[[0, 1, 0]] = {b}[[1, 1, 0]]", "{a}[np.arange(len({a})) > 0] = {s}", "{a}[{b}.real > 0.1] = 0.5",
    "np.add.at({a}, [0, 0, -1], {s})", "np.fill_diagonal({a}, {s})", "np.multiply({b}, {s}, out={a})",
    "np.sin({a}, out={a})", "{a}[:].fill({s})", "np.copyto({a}, {b})", "{a}[0], {a}[-1] = {a}[-1], {s}",
    "box[0] = {a}", "box[0] += {s}", "holder.kept = {a}", "holder.kept *= {s}", "bump({a}, {s})",
    "{a}[np.minimum(np.argmax({b}.real), 1)] = {s}", "{a}.flat[1] = {s}", "total = total + np.sum({a} * {b})",
    "for row in {a}: total = total + np.sum(row * {s})",
]  # fmt: skip
HEAD = """
import types
import numpy as np

def bump(array, by):
    array[-1] = array[0] * by

def f(x):
    v0, v1, v2 = x * np.arange(1, 5), np.zeros(4, x.dtype), np.outer(x[:2], x[2:])
    box, holder, total = [v1], types.SimpleNamespace(kept=v2), 0
"""


def program(rng):
    """Each new line is kept if plain NumPy runs it."""
    lines, count = [], 3

    def source(lines):
        terms = (
            f"np.sum(np.sin(v{k} + np.arange(np.size(v{k})).reshape(np.shape(v{k}))))"
            for k in range(count)
        )
        body = [*lines, f"return total + np.sum(x * x) + {' + '.join(terms)}"]
        return HEAD + "".join(f"    {line}\n" for line in body)

    while len(lines) < 14:
        a, b, c = (f"v{k}" for k in rng.integers(count, size=3))
        names = {"a": a, "b": b, "s": f"x[{rng.integers(4)}]", "t": f"np.sum({c})"}
        kind = rng.choice(3, p=[0.3, 0.2, 0.5])
        line = rng.choice([VIEWS, VALUES, STATEMENTS][kind]).format(**names)
        line = line if kind == 2 else f"v{count} = {line}"
        exec(source([*lines, line]), namespace := {})
        try:
            namespace["f"](np.ones(4))
        except (ValueError, IndexError, TypeError, AttributeError):
            continue
        lines.append(line)
        count += kind != 2
    return source(lines)


TRANSFORMS = {
    "grad": wb.value_and_grad,
    "jvp": lambda f: (
        lambda x: (
            wb.jvp(f, (x,), (x,))[0],
            np.array([wb.jvp(f, (x,), (v,))[1] for v in np.eye(4)]),
        )
    ),
    "function of grad": lambda f: wb.function(wb.value_and_grad(f)),
    "grad of function": lambda f: wb.value_and_grad(wb.function(f)),
    "vmap of grad": lambda f: (
        lambda x: [y[1] for y in wb.vmap(wb.value_and_grad(f))(np.stack([-x, x]))]
    ),
    "grad of vmap": lambda f: wb.value_and_grad(lambda x: wb.vmap(f)(np.stack([-x, x]))[1]),
}


@pytest.mark.parametrize("seed", [0, *further(*range(1, 12))])
def test_random_programs_keep_numpys_meaning(seed, tmp_path):
    rng, refused, count = np.random.default_rng(seed), dict.fromkeys(TRANSFORMS, 0), 50
    for k in range(count):
        (path := tmp_path / f"program{k}.py").write_text(text := program(rng))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        x = rng.uniform(-1, 1, 4)
        expected = module.f(x), [module.f(x + 1e-30j * v).imag / 1e-30 for v in np.eye(4)]
        exec(text, without_source := {})
        for name, transform in TRANSFORMS.items():
            for f in (module.f, without_source["f"]):
                try:
                    with warnings.catch_warnings(action="error"):
                        found = transform(f)(x)
                except (TypeError, RuntimeError, ValueError) as error:
                    if f is module.f and not re.search(r"Take \.copy|Under vmap", str(error)):
                        error.add_note(text)
                        raise
                    refused[name] += f is module.f
                    continue
                for ours, numpys in zip(found, expected, strict=True):
                    np.testing.assert_allclose(ours, numpys, 1e-9, 1e-9, err_msg=f"{name}\n{text}")
    assert refused["grad"] <= count // 10, refused
    assert max(refused.values()) <= count // 4, refused
