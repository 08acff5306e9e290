"""Shows graphs and runs to a person: as summaries, pictures, charts and a line of progress."""
