"""Which arm to use, and whether that is settled. docs/decision.md gives the method and its measured error."""
