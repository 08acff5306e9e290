"""One format for saved graphs and checkpoints, on any file system that Arrow reaches."""
