"""Plain NumPy implementations that the numerical routines are tested against."""
