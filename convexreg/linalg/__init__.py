"""Linear algebra that knows no model: kernel matrices, factors of data, and extra precision."""
