"""A target that all of a namespace's jobs name, and the operator who moves it and deletes it as they fire."""

from itertools import count

from duly.core.model.namespace.named_target import NamedTarget

NAME = "crm"


def named_by(ref):
    return {"type": "named", "name": NAME, "path": f"/{ref.id}"}


def target_at(namespace, number):
    """No two share a URL, so a delivery shows which of them it followed."""
    url = f"https://host{number}.example.com/{namespace}"
    return NamedTarget(namespace=namespace, name=NAME, target={"type": "http", "url": url})


def tend(users, namespace):
    numbers, gone = count(1), False
    while users.wait(20):
        gone = not gone and users.random.random() < 0.4
        if gone:
            users.delete_setting("delete_target", NamedTarget(namespace=namespace, name=NAME))
        else:
            users.put_setting("put_target", target_at(namespace, next(numbers)))
    if gone:
        users.put_setting("put_target", target_at(namespace, next(numbers)))
