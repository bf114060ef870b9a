"""The environment for processes that share the cores, where BLAS threads would only compete."""

ONE_BLAS_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate.
}
"""Each library reads its variable once, when NumPy or SciPy loads it."""
