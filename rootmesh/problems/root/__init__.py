"""The `root` and `minimize` problems. A minimum is a root of minus the gradient."""
