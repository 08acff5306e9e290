"""Reaches local disks and object stores, and keeps the files of unfinished writes from readers."""
