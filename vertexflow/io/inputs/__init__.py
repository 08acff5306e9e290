"""Turns a path into the files that count, whatever their format, and reads text files in segments."""
