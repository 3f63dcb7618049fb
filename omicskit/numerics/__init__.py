"""Numerical routines on arrays that several methods share. Nothing here imports pandas."""
