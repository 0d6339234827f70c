"""Counting stopped runs, and reading the counts into a report."""
