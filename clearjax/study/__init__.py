"""Studies: many units of work, each a stream, a method and a seed, stored in one folder."""
