"""Reading a table as its user saved it."""
