"""What every layer uses: errors, options, rows, files."""
