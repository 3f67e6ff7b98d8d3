from threadpoolctl import threadpool_info, threadpool_limits

from jaxmorph.geometry import threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_lifts_when_the_last_holder_leaves_in_any_order():
    threads._libraries.cache_clear()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
