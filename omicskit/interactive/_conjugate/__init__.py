"""Conjugate mixture components and their priors."""
