"""Classify new samples into known subtypes. `SubtypeClassifier` and `predict` both use this."""
