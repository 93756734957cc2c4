"""Training the malignancy rating, in folds of patients."""
