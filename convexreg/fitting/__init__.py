"""From training rows and an objective to a certified function, in the user's units."""
