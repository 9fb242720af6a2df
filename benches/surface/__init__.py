"""Every estimator and method, on tables and shapes that nothing was tuned to."""
