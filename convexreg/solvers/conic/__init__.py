"""From a cone program to a point that its proofs accept: units, a solver, a polish and a restoration."""
