"""What a namespace's jobs share: flows, calendars, the signing key and quotas."""

from functools import partial
from typing import Annotated, Final

from aws_lambda_powertools.event_handler.openapi.params import Query
from typing_extensions import TypedDict

from duly.api.inputs.fields import Declared, duration, follows
from duly.api.paging import Paging, page_of, paged
from duly.api.routes.named import add_named_routes
from duly.api.routing import CALL, NAMESPACE, Namespace, Reply, Routes, reply
from duly.api.views import show
from duly.core.model.namespace import settings as stored
from duly.core.model.namespace.signing_keys import SigningKeys
from duly.engine.signing import rotate_signing_key, signing_keys
from duly.wire.fields import YEAR
from duly.wire.named import JobIndex, Quotas, QuotasSpec

routes = Routes("Namespaces")
add_named_routes(routes)

_ADMIN: Final = "/v1/admin/namespaces"


@follows(QuotasSpec, min_interval=duration(1, YEAR, whole=True))
class QuotasDocument(Declared):
    read_only = ("name",)


@follows(JobIndex)
class JobIndexDocument(Declared):
    pass


class SigningKey(TypedDict):
    key: str


@routes.add("GET", f"{NAMESPACE}/signing-key", SigningKey, role="manage")
def get_signing_key(namespace: Namespace) -> Reply:
    """Read the key that signs HTTP deliveries"""
    context = CALL.get().context
    # Another process may have rotated it a moment ago.
    context.cache.forget(SigningKeys(namespace=namespace).key)
    return reply(SigningKey(key=signing_keys(context, namespace)[0]))


@routes.add("POST", f"{NAMESPACE}/signing-key/rotate", SigningKey, role="manage")
def rotate_key(namespace: Namespace) -> Reply:
    """Make a new signing key, beside which the old one signs for a day"""
    return reply(SigningKey(key=rotate_signing_key(CALL.get().context, namespace, by=CALL.get().by)))


@routes.add("PUT", f"{_ADMIN}/<namespace>", Quotas, role="admin")
def put_quotas(namespace: Namespace, body: QuotasDocument) -> Reply:
    """Replace a namespace's quotas"""
    quotas = stored.Namespace(name=namespace, **dict(body))
    CALL.get().named.put(quotas, by=CALL.get().by)
    return reply(show(Quotas, quotas))


@routes.add("GET", f"{_ADMIN}/<namespace>", Quotas, role="admin")
def get_quotas(namespace: Namespace) -> Reply:
    """Read a namespace's quotas"""
    return reply(show(Quotas, CALL.get().named.namespace(namespace)))


@routes.add("PUT", f"{_ADMIN}/<namespace>/index", JobIndex, role="admin")
def put_job_index(namespace: Namespace, body: JobIndexDocument) -> Reply:
    """Spread the list of a namespace's new jobs over several partitions"""
    spread = CALL.get().named.spread_job_index(namespace, dict(body)["partitions"], by=CALL.get().by)
    return reply(JobIndex(partitions=spread.job_partitions))


@routes.add("GET", f"{_ADMIN}/<namespace>/index", JobIndex, role="admin")
def get_job_index(namespace: Namespace) -> Reply:
    """Read over how many partitions a namespace's new jobs are spread"""
    return reply(JobIndex(partitions=CALL.get().named.namespace(namespace).job_partitions))


@routes.add("GET", _ADMIN, page_of(Quotas), role="admin")
def list_namespaces(query: Annotated[Paging, Query()]) -> Reply:
    """List namespaces, with their quotas"""
    fetch = CALL.get().named.namespaces
    return reply(paged("namespaces", query, fetch, partial(show, Quotas), lambda each: each.name))
