"""The latent variable model shared by the iCluster methods."""
