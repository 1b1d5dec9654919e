"""The work behind the commands that are not pipeline stages."""
