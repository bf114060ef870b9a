"""The automatic step."""
