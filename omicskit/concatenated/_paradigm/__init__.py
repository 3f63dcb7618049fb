"""Factor graphs and inference for PARADIGM."""
