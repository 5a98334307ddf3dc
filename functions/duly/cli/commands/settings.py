"""A namespace's signing key and its quotas."""

from typing import Annotated

from duly.cli.commands.named import Limits, limits_of, rate_text
from duly.cli.options import Commands, Common, Yes, option
from duly.cli.output.terminal import Failure, confirm, counted, note, say, table
from duly.client.calls import given
from duly.client.types import Quotas
from duly.core.schedule.times import format_duration
from duly.wire.named import QuotasSpec

keys = Commands("Namespace", "signing-key", "The key that signs HTTP deliveries.")
quotas = Commands("Namespace", "quota", "Each namespace's limits, for administrators.")


@keys.add("show", "duly signing-key show")
def show_key(common: Common) -> None:
    """Print the key that verifies the namespace's HTTP deliveries."""
    common.print({"key": common.client.get_signing_key()}, lambda reply: reply["key"])


@keys.add("rotate", "duly signing-key rotate --yes")
def rotate_key(common: Common, yes: Yes = False) -> None:
    """Make a new key, and print it. The old one also signs for a day."""
    confirm(f"Rotate the signing key of the namespace {common.client.namespace}?", yes)
    common.print({"key": common.client.rotate_signing_key()}, lambda reply: reply["key"])
    note("The old key also signs for a day. Give receivers the new one before then.")


def _table(*namespaces: Quotas) -> None:
    rows = [
        (
            each["name"],
            rate_text(each["rate"]),
            *(value and format_duration(value) for value in (each["min_interval"], each["retention"])),
        )
        for each in namespaces
    ]
    return table(("NAMESPACE", "RATE", "MIN INTERVAL", "RETENTION"), rows) if rows else say("No namespaces.")


@quotas.add("list", "duly quota list")
def list_quotas(common: Common) -> None:
    """List the namespaces, with their quotas."""
    common.print(list(common.client.list_namespaces()), lambda found: _table(*found))


@quotas.add("show", "duly quota show --namespace billing")
def show_quotas(common: Common) -> None:
    """Show the namespace's quotas."""
    common.print(common.client.get_quotas(), _table)


@limits_of(QuotasSpec)
class QuotaFlags(Limits): ...


@quotas.add("set", "duly quota set --namespace billing --rate 50 --retention 90d")
def set_quotas(limits: QuotaFlags, common: Common) -> None:
    """Change the given quotas of the namespace."""
    if not given(**vars(limits)):
        raise Failure("say what to change: --rate, --min-interval or --retention")
    changed = limits.over(QuotasSpec, common.client.get_quotas)
    common.print(common.client.put_quotas(**changed), _table)


@quotas.add("index", "duly quota index --namespace billing --partitions 32")
def job_index(
    common: Common,
    partitions: Annotated[
        int | None, option("--partitions", help="Each takes 1,000 new jobs a second.")
    ] = None,
) -> None:
    """Show or set how many partitions the list of the namespace's jobs is spread over."""
    index = common.client.get_job_index() if partitions is None else common.client.put_job_index(partitions)
    common.print(index, lambda shown: counted(shown["partitions"], "partition"))
