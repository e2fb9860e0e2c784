"""The proofs of optimality. Each is computed from a problem and a point, and knows no solver."""
