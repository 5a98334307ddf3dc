"""The commands that listen on loopback."""

import json
import signal
from pathlib import Path
from typing import Annotated

import typer

from duly.cli.options import Commands, Common, option
from duly.cli.output.terminal import say, warn

commands = Commands("Running Duly")


def _port(name: str, help: str) -> object:
    return option(name, min=0, max=65535, metavar="PORT", help=help)


@commands.add("ui", "duly ui --stack Duly")
def ui(
    common: Common,
    port: Annotated[
        int, _port("--port", "The console's port, 8081 unless given; 0 picks a free one.")
    ] = 8081,
    private: Annotated[
        bool,
        option("--private/--no-private", help="Answer only a browser that has opened the printed address."),
    ] = True,
) -> None:
    """Serve the console for a deployment on this machine, signing with your credentials."""
    from duly.api.inputs.fields import NAMESPACE_PATTERN, inside, matching
    from duly.console import serve

    inside("namespace", matching(NAMESPACE_PATTERN).read, common.namespace_or())

    def ready(url: str) -> None:
        api = common.client.url
        say(
            json.dumps({"url": url, "api_url": api})
            if common.as_json
            else f"The console for {api} is at {url}"
        )
        if not private:
            warn("the port is open to every user of this machine, who can act with your credentials")

    # A shell ignores SIGINT for every background job, and Python would leave it so.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    serve(common.client, port, ready, private=private)


@commands.add("dev", "duly dev --demo", "duly dev --port 9000 --data ~/duly-data")
def dev(
    port: Annotated[int, _port("--port", "The API's port, 8080 unless given; 0 picks a free one.")] = 8080,
    data: Annotated[
        Path | None, option("--data", metavar="DIR", help="Where jobs are kept, .duly unless given.")
    ] = None,
    demo: Annotated[bool, option("--demo", help="Add a built-in target and a few jobs.")] = False,
    aws_endpoint: Annotated[
        str | None, option("--aws-endpoint", metavar="URL", help="Use an emulator that is already running.")
    ] = None,
    emulator_port: Annotated[
        int | None, _port("--emulator-port", "The port of the emulator that it starts.")
    ] = None,
    as_json: Annotated[bool, option("--json", help="Print a line of JSON for each event.")] = False,
) -> None:
    """Run all of Duly on this machine, with no AWS account."""
    from duly.local.node import serve

    raise typer.Exit(
        serve(
            port=port,
            data=data,
            demo=demo,
            aws_endpoint=aws_endpoint,
            emulator_port=emulator_port,
            json_lines=as_json,
        )
    )
