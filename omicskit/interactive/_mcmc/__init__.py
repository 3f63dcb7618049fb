"""MCMC chains, updates and convergence diagnostics."""
