"""Users' tables and network files, read and dealt to agents."""
