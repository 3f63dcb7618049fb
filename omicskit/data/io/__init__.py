"""File parsers."""
