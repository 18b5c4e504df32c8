"""The author's own package."""
