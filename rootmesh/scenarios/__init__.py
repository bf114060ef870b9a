"""Reading a scenario, and writing down the settings that are in force."""
