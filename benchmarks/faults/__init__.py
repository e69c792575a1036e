"""Two trials of the promises: real launches with two faults each, and (`schedules`) a simulated pod on a bad network."""
