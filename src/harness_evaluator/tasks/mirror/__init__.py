"""A read-only mirror of PyPI and npm for one box, and what lets that box install from it. Start at `server.py`."""
