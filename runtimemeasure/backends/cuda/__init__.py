"""CUDA, through the driver's own library, so that it needs no package and serves them all."""
