"""The negative log-likelihood of each kind of model, with its derivatives."""
