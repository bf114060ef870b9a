"""Networked agents find a common root, minimum, principal component or regression model."""
