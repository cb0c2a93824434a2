"""These modules lay out what the API returns for a terminal."""
