"""Normalisation, feature selection, imputation and batch correction."""
