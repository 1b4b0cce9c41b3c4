"""`trt-dashboard serve`."""

import os
from typing import Annotated

import typer

from dashboard.commands.options import Example, Results, announce, chosen_store
from dashboard.terminal import tell

Host = Annotated[
    str | None,
    typer.Option(
        "--host",
        metavar="ADDRESS",
        show_default=False,
        help="Where to listen. By default 127.0.0.1, this machine. 0.0.0.0 opens it to the network, with no login.",
    ),
]
Port = Annotated[
    int | None,
    typer.Option(
        "--port", metavar="PORT", min=0, max=65535, show_default=False, help="By default the first free one from 8501."
    ),
]
AllowedHosts = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="NAME",
        show_default=False,
        help="Answer to this host name as well as localhost, and to no other: a reverse proxy's. Repeatable.",
    ),
]


def serve(
    results: Results = None,
    example: Example = False,
    host: Host = None,
    port: Port = None,
    allow_host: AllowedHosts = None,
) -> None:
    """Serve the dashboard until Ctrl-C. New results appear without a restart.

    \b
    Examples:
      trt-dashboard serve --example
      trt-dashboard serve --results /mnt/team/results --port 8600
    """
    from dashboard import server
    from dashboard.queries import shared_reader
    from dashboard.warm_up import warm_up

    address = server.free_address(host, port)
    allowed_hosts = [server.host_name(name) for name in allow_host or ()]
    if location := chosen_store(results, example):
        os.environ["TRTSCOPE_RESULTS"] = location
    announce(shared_reader())
    warm_up(shared_reader())
    if not address.is_loopback:
        tell(
            f"Warning: the dashboard has no login. Anyone who can reach port {address.port} of this machine can read "
            "every result and run SQL on them. docs/team.md shows how to put a login in front."
        )
    server.run(address, allowed_hosts, on_ready=lambda: tell(f"Dashboard: {address.url} (Ctrl-C stops it)"))
