"""Ways to a starting point, and the one finish that makes it exact."""
