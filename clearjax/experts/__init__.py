"""The members of a forecast model's panel, and the blend that weighs them."""
