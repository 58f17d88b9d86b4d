"""The judge loop: one conversation in which a harness submits, hears from a hidden judge, and tries again."""
