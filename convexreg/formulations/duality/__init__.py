"""The Lagrangian, the KKT conditions and the dual of any problem, derived on its expression tree."""
