"""What a person sees of graphs and runs."""
