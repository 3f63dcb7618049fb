"""Variational inference for MOFA."""
