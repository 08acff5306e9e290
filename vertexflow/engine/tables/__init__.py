"""Jobs over a whole graph or result: listing, reshaping, saving and comparing."""
