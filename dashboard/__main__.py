"""`python -m dashboard` is `trt-dashboard`."""

from dashboard.cli import main

main()
