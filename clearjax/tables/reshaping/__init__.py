"""From a table of another shape to one with a row for each time and site."""
