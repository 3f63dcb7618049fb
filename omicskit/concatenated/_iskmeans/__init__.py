"""Solvers of integrative sparse k-means."""
