"""Knobs, and the templates that turn a config into a schedule."""
