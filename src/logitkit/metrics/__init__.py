"""How well predicted probabilities match outcomes."""
