"""The `pca` problem."""
