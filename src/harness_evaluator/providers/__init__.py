"""Who hosts a model: its address, signing, errors and prices."""
