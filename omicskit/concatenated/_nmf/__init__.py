"""Solvers shared by jNMF, iNMF and intNMF."""
