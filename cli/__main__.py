"""`python -m plausi.cli` is the `plausi` command."""

from ._main import main

raise SystemExit(main())
