"""Looking after stored runs: deleting and renaming one, passing it on, and joining two that were made apart."""
