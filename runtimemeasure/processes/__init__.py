"""Many processes: gathering their reports, and saving each one's."""
