"""`duly api-key`: keys for callers outside AWS."""

from typing import Annotated, cast

import typer

from duly.cli.options import Commands, Common, option
from duly.cli.output.terminal import Failure, note, say, table
from duly.client.types import ApiKey, Role
from duly.core.model.namespace.api_key import row_of

commands = Commands("Namespace", "api-key", "Keys for callers outside AWS, for administrators.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The key's name, which the change log shows.")]


@commands.add("create", "duly api-key create shop --role manage --expires 90d --namespace billing")
def create(
    name: Name,
    role: Annotated[str, option("--role", metavar="read|manage", help="What it may do in the namespace.")],
    common: Common,
    expires: Annotated[
        str | None, option("--expires", metavar="TIME", help="A time, or a duration from now. Else never.")
    ] = None,
) -> None:
    """Create a key for the namespace, and print it."""
    made = common.client.create_api_key(name, cast(Role, role), expires=expires)
    common.print(made, lambda reply: reply["key"])
    note("Store it now, because Duly cannot show it again.")


@commands.add("list", "duly api-key list --namespace billing")
def list_keys(common: Common) -> None:
    """List the namespace's keys."""
    common.print(list(common.client.list_api_keys()), _table)


@commands.add("revoke", "duly api-key revoke shop --namespace billing")
def revoke(name: Name, common: Common) -> None:
    """Revoke a key, which stops at once."""
    # The name goes into the request's path, and so into the access log.
    if row_of(name.strip()):
        _, namespace, own_name = name.strip().rpartition("_")[0].split("_", 2)
        raise Failure(
            "that is the key itself, and it still works; revoke it by its name, "
            f"with `duly api-key revoke {own_name} --namespace {namespace}`"
        )
    common.client.revoke_api_key(name)
    common.print({"name": name, "revoked": True}, lambda _: f"Revoked the API key {name}.")


def _table(keys: list[ApiKey]) -> None:
    rows = [
        (key["name"], key["role"], key["expires"] or "never", key["created_at"], key["created_by"])
        for key in keys
    ]
    return table(("KEY", "ROLE", "EXPIRES", "CREATED", "BY"), rows) if rows else say("No API keys.")
