"""The repairs that are known: a formula to look for, and the code to put in its place.

The code is what runs, and also what the report prints. In it, {axis} and {keep} are the options of
the formula's sum, {wide} is the next wider dtype, and {tiny} a small number that the dtype holds.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    pattern: str
    code: str
    words: str = ""  # Why, where the code does not show it.
    is_identity: bool = True  # If not, it is only offered where the exact answer is not finite.

    @property
    def is_algebra(self) -> bool:
        """Whether it changes the formula, and not only how much of a sum is kept."""
        return "{wide}" not in self.code and "fsum" not in self.code


_SOFTMAX = "exp(u) / sum(exp(u))"
_CENTRED = "({u} - np.mean({u}{axis}, keepdims=True))"
_WIDER = "to add up in a wider dtype"

# The larger of two formulas comes first, as it is the better repair where both fit.
RULES = [
    Rule(f"log(({_SOFTMAX})[i])", "wb.log_softmax({u}{axis})[{i}]"),
    Rule("log(softmax(u)[i])", "wb.log_softmax({u}{axis})[{i}]"),
    Rule(f"log({_SOFTMAX})", "wb.log_softmax({u}{axis})"),
    Rule("log(softmax(u))", "wb.log_softmax({u}{axis})"),
    Rule("u - log(sum(exp(u)))", "wb.log_softmax({u}{axis})"),
    Rule(_SOFTMAX, "wb.softmax({u}{axis})", "a shifted softmax"),
    Rule(_SOFTMAX, "scipy.special.softmax({u}{axis})", "a shifted softmax"),
    Rule("log(sum(exp(u)))", "wb.logsumexp({u}{axis}{keep})"),
    Rule("log(mean(exp(u)))", "wb.logsumexp({u} - math.log({count}){axis}{keep})"),
    Rule("log(exp(u) + exp(v))", "np.logaddexp({u}, {v})"),
    Rule("log(1 + exp(u))", "np.logaddexp(0, {u})"),
    Rule("log1p(exp(u))", "np.logaddexp(0, {u})"),
    Rule("log(1 / (1 + exp(u)))", "-np.logaddexp(0, {u})"),
    Rule("log(1 - 1 / (1 + exp(u)))", "-np.logaddexp(0, -{u})"),
    Rule("log(expit(u))", "-np.logaddexp(0, -{u})"),
    Rule("log(1 - expit(u))", "-np.logaddexp(0, {u})"),
    Rule("log(1 - exp(u))", "np.log(-np.expm1({u}))"),
    Rule("log(exp(u) - 1)", "{u} + np.log(-np.expm1(-{u}))"),
    Rule("log(1 - tanh(u)**2)", "2 * (math.log(2) - np.logaddexp({u}, -{u}))"),
    Rule("log(u + sqrt(u**2 + 1))", "np.arcsinh({u})"),
    Rule("log(prod(u))", "np.sum(np.log({u}){axis})"),
    Rule("log(det(u))", "np.linalg.slogdet({u})[1]"),
    Rule("log(gamma(u))", "scipy.special.gammaln({u})"),
    Rule("log(ndtr(u))", "scipy.special.log_ndtr({u})"),
    Rule("log(v * exp(u))", "np.log({v}) + {u}"),
    Rule("log(exp(u) / v)", "{u} - np.log({v})"),
    Rule("log(1 + u)", "np.log1p({u})"),
    Rule("log(1 - u)", "np.log1p(-{u})"),
    Rule("u * log(v)", "scipy.special.xlogy({u}, {v})", "in which 0·log 0 is 0"),
    Rule("(u**v - 1) / v", "wb.box_cox({u}, {v})"),
    Rule("(exp(u) - exp(-u)) / (exp(u) + exp(-u))", "np.tanh({u})"),
    Rule("exp(u) - exp(-u)", "2 * np.sinh({u})"),
    Rule("exp(u) - 1", "np.expm1({u})"),
    Rule("1 - exp(u)", "-np.expm1({u})"),
    Rule("exp(u) / exp(v)", "np.exp({u} - {v})"),
    Rule("1 - (1 - u)**v", "-np.expm1({v} * np.log1p(-{u}))"),
    Rule("(1 + u)**v - 1", "np.expm1({v} * np.log1p({u}))"),
    Rule("(1 + u)**v", "np.exp({v} * np.log1p({u}))"),
    Rule("1 - u**v", "-np.expm1({v} * np.log({u}))"),
    Rule("1 - 1 / (1 + exp(u))", "scipy.special.expit({u})"),
    Rule("exp(u) / (1 + exp(u))", "scipy.special.expit({u})"),
    Rule("1 / (1 + exp(u))", "scipy.special.expit(-{u})"),
    Rule("v / (1 + exp(u))", "{v} * scipy.special.expit(-{u})"),
    Rule("1 - expit(u)", "scipy.special.expit(-{u})"),
    Rule("1 - tanh(u)**2", "(1 / np.cosh({u}))**2"),
    Rule("1 + tanh(u)", "2 * scipy.special.expit(2 * {u})"),
    Rule("1 - 0.5 * (1 + erf(u))", "0.5 * scipy.special.erfc({u})"),
    Rule("1 - (1 + erf(u)) / 2", "scipy.special.erfc({u}) / 2"),
    Rule("1 - erf(u)", "scipy.special.erfc({u})"),
    Rule("1 + erf(u)", "scipy.special.erfc(-{u})"),
    Rule("1 - ndtr(u)", "scipy.special.ndtr(-{u})"),
    Rule("1 - cos(u)", "2 * np.sin({u} / 2)**2"),
    Rule(
        "mean(u**2) - mean(u)**2",
        f"np.mean({_CENTRED}**2{{axis}}{{keep}})",
        "which takes two passes",
    ),
    Rule(
        "sum(u**2) / n - (sum(u) / n)**2",
        f"np.sum({_CENTRED}**2{{axis}}{{keep}}) / {{n}}",
        "which takes two passes",
    ),
    Rule(
        "sum(u**2) - sum(u)**2 / n",
        f"np.sum({_CENTRED}**2{{axis}}{{keep}})",
        "which takes two passes",
    ),
    Rule(
        "sum(u**2) - n * mean(u)**2",
        f"np.sum({_CENTRED}**2{{axis}}{{keep}})",
        "which takes two passes",
    ),
    Rule(
        "mean(u * v) - mean(u) * mean(v)",
        f"np.mean({_CENTRED} * {_CENTRED.replace('u}', 'v}')}{{axis}}{{keep}})",
    ),
    Rule("sqrt(u**2 + v**2)", "np.hypot({u}, {v})"),
    Rule("sqrt(u + v) - sqrt(u)", "{v} / (np.sqrt({u} + {v}) + np.sqrt({u}))"),
    Rule("sqrt(u) - sqrt(u - v)", "{v} / (np.sqrt({u}) + np.sqrt({u} - {v}))"),
    Rule("sqrt(u) - sqrt(v)", "({u} - {v}) / (np.sqrt({u}) + np.sqrt({v}))"),
    Rule("sqrt(u**2 + v) - u", "{v} / (np.sqrt({u}**2 + {v}) + {u})"),
    Rule("sqrt(u**2 - v) - u", "-{v} / (np.sqrt({u}**2 - {v}) + {u})"),
    Rule("sqrt(u**2 - v) + -u", "-{v} / (np.sqrt({u}**2 - {v}) + {u})"),
    Rule("sqrt(u - v) + w", "({u} - {w}**2 - {v}) / (np.sqrt({u} - {v}) - {w})"),
    Rule("u - sqrt(u**2 - v)", "{v} / ({u} + np.sqrt({u}**2 - {v}))"),
    Rule("sqrt(1 + u) - 1", "{u} / (np.sqrt(1 + {u}) + 1)"),
    Rule("1 - sqrt(1 - u)", "{u} / (1 + np.sqrt(1 - {u}))"),
    Rule("u**2 - v**2", "({u} - {v}) * ({u} + {v})"),
    Rule("1 - u**2", "(1 - {u}) * (1 + {u})"),
    Rule("sqrt(sum(u**2))", "np.linalg.norm({u}{axis}{keep})", "whose gradient at 0 is 0"),
    Rule(
        "sqrt(u)", "np.sqrt({u} + {tiny})", "which changes the formula a little", is_identity=False
    ),
    Rule("arccos(u)", "np.arccos(np.clip({u}, -1, 1))"),
    Rule("sum(u**2)", "np.sum(np.square({u}, dtype=np.{wide}){axis}{keep})", _WIDER),
    Rule("mean(u**2)", "np.mean(np.square({u}, dtype=np.{wide}){axis}{keep})", _WIDER),
    Rule("sum(u)", "np.sum({u}{axis}{keep}, dtype=np.{wide})", _WIDER),
    Rule("mean(u)", "np.mean({u}{axis}{keep}, dtype=np.{wide})", _WIDER),
    Rule("cumsum(u)", "np.cumsum({u}{axis}, dtype=np.{wide})", _WIDER),
    Rule("u + v", "np.add({u}, {v}, dtype=np.{wide})", _WIDER),
    Rule("sum(u)", "math.fsum({u})", "which rounds only once"),
]
