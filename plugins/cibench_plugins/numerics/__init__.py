"""Numerics that the built-in tests share."""
