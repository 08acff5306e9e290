"""The directory says which ids a graph has, and gives each a rank, a slot and an owner."""
