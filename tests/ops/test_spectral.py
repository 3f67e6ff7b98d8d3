import jax
import numpy as np

from jaxmorph.ops.spectral import fit_functional_map, resolvent_penalty, wave_kernel_signatures

RNG = np.random.default_rng(0)
GIVEN, WANTED = RNG.standard_normal((2, 12, 20))
VALUES = np.r_[0, np.sort(RNG.uniform(5, 200, 11))]
PENALTY = 100 * np.asarray(resolvent_penalty(VALUES, 1.1 * VALUES), float)


def exact(given):
    gram = given @ given.T
    ridge = 0.01 * np.trace(gram) / 12
    rows = zip(PENALTY, WANTED, strict=True)
    return np.stack([np.linalg.solve(gram + np.diag(p + ridge), given @ w) for p, w in rows])


def test_the_functional_map_and_its_gradient_match_float64():
    np.testing.assert_allclose(fit_functional_map(GIVEN, WANTED, PENALTY), exact(GIVEN), atol=1e-4)
    gradient = jax.grad(lambda given: (fit_functional_map(given, WANTED, PENALTY) ** 2).sum())(
        GIVEN
    )
    step = 1e-6 * RNG.standard_normal(GIVEN.shape)
    difference = ((exact(GIVEN + step) ** 2).sum() - (exact(GIVEN - step) ** 2).sum()) / 2
    np.testing.assert_allclose(np.sum(gradient * step), difference, rtol=1e-3)


def test_the_penalty_is_the_distance_between_complex_resolvents():
    here, there = (1 / (np.sqrt(v / (1.1 * VALUES[-1])) - 1j) for v in (VALUES, 1.1 * VALUES))
    np.testing.assert_allclose(PENALTY / 100, np.abs(there[:, None] - here) ** 2, atol=1e-5)


def test_signatures_follow_their_formula():
    vectors, mass, logs = RNG.standard_normal((30, 12)), RNG.random(30), np.log(VALUES[1:])
    width = 7 * np.ptp(logs) / 128
    energies = np.linspace(logs[0] + 2 * width, logs[-1] - 2 * width, 128)
    expected = vectors[:, 1:] ** 2 @ np.exp(-((energies - logs[:, None]) ** 2) / (2 * width**2))
    expected /= np.sqrt(mass @ expected**2)
    np.testing.assert_allclose(
        wave_kernel_signatures(VALUES, vectors, mass, 128), expected, atol=1e-3
    )
