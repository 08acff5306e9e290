"""From a broadcast or a send to the next superstep's inbox."""
