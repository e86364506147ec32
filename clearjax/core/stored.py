"""The form in which a part of a model gives its content to be stored."""

from typing import Any

# Nested dicts whose leaves are NumPy arrays, or values that JSON can hold.
Stored = dict[str, Any]
