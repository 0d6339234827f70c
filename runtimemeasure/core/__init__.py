"""Starting and stopping runs. Only its owner adds to a lane, and a stop leaves a finished run."""
