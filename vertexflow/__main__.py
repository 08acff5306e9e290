"""Runs the `vertexflow` command, for `python -m vertexflow`."""

from vertexflow.cli import main

raise SystemExit(main())
