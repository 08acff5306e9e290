"""What users subclass: programs, vertices, edges, combiners and partitioners."""
