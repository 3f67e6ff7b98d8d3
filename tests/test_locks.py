import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxmorph.geometry.cache import cached
from jaxmorph.io.read import load_shape


def test_numpy_files_load_in_several_threads_while_the_collector_runs(tmp_path):
    points = np.eye(3)
    np.save(tmp_path / "points.npy", points)
    readers = [
        lambda: cached("points", [points], lambda: {"points": points})["points"],
        lambda: load_shape(tmp_path / "points.npy").vertices,
    ]

    def switch_threads(phase, info):
        time.sleep(1e-5)

    threshold = gc.get_threshold()
    gc.callbacks.append(switch_threads)
    gc.set_threshold(5, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(lambda read: read(), readers * 15))
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.remove(switch_threads)
    np.testing.assert_array_equal(found, [points] * 30)
