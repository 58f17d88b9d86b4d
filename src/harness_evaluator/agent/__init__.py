"""A harness in a box, with its lease on a model, its clock and its limits. It knows nothing of tracks."""
