"""Local processes and the folders of runs."""
