"""Newton's method with several kinds of step."""
