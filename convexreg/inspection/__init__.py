"""Questions to a fitted model: tables, its explicit problems, and cross-checks."""
