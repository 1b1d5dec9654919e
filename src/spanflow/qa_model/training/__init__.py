"""The one trainer, for every architecture."""
