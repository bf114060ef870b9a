"""Values as bytes and files."""
