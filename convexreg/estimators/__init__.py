"""scikit-learn estimators. Each names its objective and its formulation; the rest is shared."""
