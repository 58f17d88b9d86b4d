"""Checks on the meter and on keys, by readings that do not rest on the gateway."""
