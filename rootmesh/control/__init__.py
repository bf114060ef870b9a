"""The conductor: who takes part, the step, the verdict and the result."""
