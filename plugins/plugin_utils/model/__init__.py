"""Pure: pods, placement, settings and the tables of facts."""
