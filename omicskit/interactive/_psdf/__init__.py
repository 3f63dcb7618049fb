"""MCMC updates specific to PSDF."""
