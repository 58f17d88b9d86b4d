"""The tracks. Each says how its tasks are prepared, worked on and graded. Start at `track.py`."""
