"""Many processes: who this one is, gathering reports, and saving at exit."""
