"""The model file: plain JSON, which holds no training rows and runs no code."""
