"""Statistics on a finished fit."""
