"""`python -m corexq`."""

from corexq.cli import main

raise SystemExit(main())
