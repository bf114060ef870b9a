"""The node daemon: hosts a block of agents and exchanges estimates with its neighbours."""
