"""Lanes, devices and compilation. No other layer knows of them."""
