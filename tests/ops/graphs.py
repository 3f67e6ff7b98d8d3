"""Awkward little meshes, and slow float64 answers to check operations against."""

import numpy as np


def wheel(spokes=40, spare=3, seed=0):
    """A cone whose tip has `spokes` neighbours, then vertices that no face uses."""
    rng = np.random.default_rng(seed)
    rim = np.arange(spokes)
    faces = np.stack([np.zeros(spokes, int), 1 + rim, 1 + (rim + 1) % spokes], axis=1)
    angles = 2 * np.pi * rim / spokes
    ring = np.stack([np.cos(angles), np.sin(angles), 0.1 * rng.normal(size=spokes)], axis=1)
    return np.concatenate([[[0, 0, 0.5]], ring, rng.normal(size=(spare, 3))]), faces


def sheet(side=5):
    """A flat square of triangles."""
    u, v = np.divmod(np.arange(side * side), side)
    corner = np.flatnonzero((u < side - 1) & (v < side - 1))[:, None]
    faces = np.concatenate([corner + [0, side, 1], corner + [1, side, side + 1]])
    return np.stack([u, v, 0 * u], axis=1) / side, faces


def neighbours(faces, count):
    """The sorted neighbours of each vertex. One that has none is its own."""
    found = [set() for _ in range(count)]
    for face in faces:
        for i in face:
            found[i] |= set(face) - {i}
    return [sorted(ring) or [i] for i, ring in enumerate(found)]


def best_rotation(m):
    u, _, vt = np.linalg.svd(np.asarray(m, np.float64))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def assert_gradients(function, arguments, gradients, rtol=2e-3):
    """Compare `gradients` with central differences of `function` in random directions."""
    rng, step = np.random.default_rng(1), 1e-7
    arguments = [np.asarray(a, np.float64) for a in arguments]
    for k, gradient in enumerate(gradients):
        for _ in range(2):
            direction = rng.normal(size=arguments[k].shape)
            above, below = (
                function(*arguments[:k], arguments[k] + h * direction, *arguments[k + 1 :])
                for h in (step, -step)
            )
            error = np.vdot(gradient, direction) - (above - below) / (2 * step)
            assert abs(error) < rtol * np.linalg.norm(gradient) + 1e-6, f"argument {k}"
