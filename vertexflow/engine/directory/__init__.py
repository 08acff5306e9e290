"""The directory says which ids a graph has, and gives each a rank, a number and an owner. No worker has all of it.

- `sharded` has the arrays of which each worker holds one range, and `sorted_ids` such an array of ids.
- `ids` translates between ids and ranks, and `numbering` between ranks and numbers.
- `layout` translates between numbers and one worker's slots, and `directory` joins all three.
- `searching` finds values in sorted arrays for them.
- `new_ids` adds ids, for which `insertion` copies the arrays.
"""
