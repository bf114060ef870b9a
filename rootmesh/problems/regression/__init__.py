"""The regression problem: features, ridge choice and the saved model."""
