"""Ways to a starting point, and the one polish that makes it exact."""
