"""Every group of routes, in the order of the OpenAPI document."""

from typing import Final

from duly.api.routes import (
    api_keys,
    backups,
    batch,
    callbacks,
    changes,
    jobs,
    maintenance,
    namespace,
    overview,
    purges,
    reverts,
    runs,
    service,
    subscriptions,
)
from duly.api.routes import targets as target_routes

GROUPS: Final = (
    jobs.routes,
    batch.routes,
    runs.routes,
    overview.routes,
    changes.routes,
    reverts.routes,
    purges.routes,
    namespace.routes,
    target_routes.routes,
    subscriptions.routes,
    api_keys.routes,
    maintenance.routes,
    backups.routes,
    callbacks.routes,
    service.routes,
)
ROUTES: Final = tuple(route for group in GROUPS for route in group.all)
