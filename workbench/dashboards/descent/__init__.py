"""/optimizers: the page, and a file for each of its tabs."""
