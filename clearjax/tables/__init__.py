"""Users' files, as people save them. `table.Table` is the one way in."""
