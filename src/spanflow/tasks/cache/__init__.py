"""The stage cache: its keys, its folder on this machine, its shared mirror, and pruning."""
