"""The features of a model, and how they are chosen."""
