"""Measurements as plain data, with no device in sight."""
