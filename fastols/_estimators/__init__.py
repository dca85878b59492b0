"""scikit-learn estimators, which only delegate."""
