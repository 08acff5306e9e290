from vertexflow.cli import main

raise SystemExit(main())
