"""A sweep whose workload is a whole model: its recipes, their measurements and the advice."""
