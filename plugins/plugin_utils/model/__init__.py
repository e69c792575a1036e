"""Pure: pods, placement, settings, the verdict and the tables of facts."""
