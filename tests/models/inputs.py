"""Seeded inputs."""

import numpy as np


def normal(*shape: int, scale: float = 1, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).normal(0, scale, shape).astype(np.float32)


def tokens(batch: int, length: int) -> list[np.ndarray]:
    """Ids, mask and segment ids. Every row but the first ends in padding."""
    ids = np.random.default_rng([batch, length]).integers(1000, 2000, (batch, length))
    mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
    return [ids * mask, mask.astype(np.int64), np.zeros_like(ids)]
