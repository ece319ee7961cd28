"""From a problem to its optimum: conditioning, rank, separation and the choice of solver."""
