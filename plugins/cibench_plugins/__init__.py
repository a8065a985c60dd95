"""The built-in conditional independence tests, one a file."""
