"""The web page, figures and tables."""
