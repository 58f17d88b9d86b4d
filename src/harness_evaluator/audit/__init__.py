"""Checks the gateway's figures against independent sources, and checks that keys work."""
