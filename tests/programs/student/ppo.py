"""PPO clipped objective for a Gaussian policy, with a value loss and an entropy bonus."""

import numpy as np

rng = np.random.default_rng(11)
T, obs_dim, act_dim = 32, 4, 2
obs = rng.normal(size=(T, obs_dim))
actions = rng.normal(size=(T, act_dim)) * 0.7
rewards = rng.normal(0.5, 1.0, size=T)
dones = rng.random(T) < 0.1
old_logp = -np.sum(actions**2, axis=1) - 1.2
old_values = rng.normal(size=T + 1)

params = dict(
    W=rng.normal(size=(obs_dim, 16)) * 0.4,
    b=rng.normal(size=16) * 0.1,
    W_mu=rng.normal(size=(16, act_dim)) * 0.1,
    W_v=rng.normal(size=(16, 1)) * 0.3,
    log_std=np.array([-0.3, -0.4]),
)


def compute_gae(gamma=0.99, lam=0.95):
    adv = np.zeros(T)
    last = 0
    for t in reversed(range(T)):
        alive = 1.0 - dones[t]
        delta = rewards[t] + gamma * old_values[t + 1] * alive - old_values[t]
        adv[t] = last = delta + gamma * lam * alive * last
    return adv, adv + old_values[:-1]


def loss(params, clip_eps=0.2):
    adv, returns = compute_gae()
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    h = np.tanh(obs @ params["W"] + params["b"])
    mu, values = h @ params["W_mu"], (h @ params["W_v"]).squeeze()
    std = np.exp(params["log_std"])
    logp = np.sum(-0.5 * ((actions - mu) / std) ** 2 - np.log(std * np.sqrt(2 * np.pi)), axis=1)
    ratio = np.exp(logp - old_logp)
    pg_loss = -np.minimum(ratio * adv, np.clip(ratio, 1 - clip_eps, 1 + clip_eps) * adv).mean()
    v_loss = ((values - returns) ** 2).mean()
    entropy = np.sum(0.5 * np.log(2 * np.pi * np.e * std**2))
    return pg_loss + 0.5 * v_loss - 0.01 * entropy
