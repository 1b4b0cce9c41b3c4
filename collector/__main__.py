"""`python -m collector` is `trt-collect`."""

from collector.cli import main

main()
