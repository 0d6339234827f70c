"""Timers in PyTorch: its modules, its backward pass and its compiler."""
