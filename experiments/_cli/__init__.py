"""What the commands share. Private, so that a user's own `experiments` folder cannot clash."""
