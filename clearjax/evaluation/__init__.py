"""The one stream loop, the three phases, their conditions and their scores."""
