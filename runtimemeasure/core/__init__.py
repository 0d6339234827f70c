"""Starting and stopping runs. Only its own thread or task adds to a lane, and a stop leaves a finished run."""
