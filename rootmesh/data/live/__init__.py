"""Tables that grow during a run."""
