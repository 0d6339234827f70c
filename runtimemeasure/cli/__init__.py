"""The `runtimemeasure` command."""
