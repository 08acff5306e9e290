"""Decides which columns of a file or a table are the ids and the weight.

`choice` makes the decision, as `Roles`. It asks `ends`, which judges by the columns' `names` and by `samples` of
their values. Where an input can be read in several ways, `advice` prints a call for each.
"""
