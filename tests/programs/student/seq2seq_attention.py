"""GRU encoder-decoder with additive attention, trained with teacher forcing to reverse a list."""

import numpy as np

rng = np.random.default_rng(15)
V, E, H = 6, 3, 3
sources = [rng.integers(1, V, n).tolist() for n in (4, 3, 5)]
pairs = [(s, s[::-1]) for s in sources]

params = {
    "embed": rng.normal(size=(V, E)),
    "Wa": rng.normal(size=(4, 2 * H)),
    "va": rng.normal(size=4),
    "Wout": rng.normal(size=(V, 2 * H)),
}
for side in ("enc", "dec"):
    for gate in "zrh":
        params[f"{side}_W{gate}"] = 0.5 * rng.normal(size=(H, H + E))

sigmoid = lambda x: 1 / (1 + np.exp(-x))


class GRUCell:
    def __init__(self, p, name):
        self.Wz, self.Wr, self.Wh = p[name + "_Wz"], p[name + "_Wr"], p[name + "_Wh"]

    def __call__(self, x, h):
        hx = np.hstack((h, x))
        z, r = sigmoid(self.Wz @ hx), sigmoid(self.Wr @ hx)
        return (1 - z) * h + z * np.tanh(self.Wh @ np.hstack((r * h, x)))


def loss(params):
    encoder, decoder = GRUCell(params, "enc"), GRUCell(params, "dec")
    nll, n_words = 0.0, 0
    for src, tgt in pairs:
        h = np.zeros(H)
        states = []
        for tok in src:
            h = encoder(params["embed"][tok], h)
            states.append(h)
        states = np.array(states)
        for prev, tok in zip([0] + tgt, tgt):
            h = decoder(params["embed"][prev], h)
            e = np.array([params["va"] @ np.tanh(params["Wa"] @ np.append(s, h)) for s in states])
            alpha = np.exp(e) / sum(np.exp(e))
            logits = params["Wout"] @ np.concatenate([h, alpha @ states])
            nll += np.log(np.exp(logits).sum()) - logits[tok]
            n_words += 1
    return nll / n_words
