"""Reads CSV and its relatives.

On the driver, `sniffing` works out each file's `Dialect` from its head, with `separators` and `headers`, and
`column_types` fixes the types for all the files. On the workers, a `DelimitedReader` parses ranges of bytes.
"""
