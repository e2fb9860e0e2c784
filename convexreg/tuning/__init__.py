"""Grid search that shares work between its fits."""
