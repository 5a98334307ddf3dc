import django

from duly.tasks import Reject

from .models import Note

if django.VERSION < (6,):
    from django_tasks import default_task_backend, signals, task
else:
    from django.tasks import default_task_backend, signals, task  # noqa: F401

tasks = default_task_backend.tasks


@task
def write(text, *, times=1):
    Note.objects.create(text=text * times)
    return len(text)


@task(priority=10)
async def write_async(text):
    await Note.objects.acreate(text=text)


@task(takes_context=True)
def flaky(context):
    from django.db import connection

    Note.objects.create(text=f"{context.attempt} {context.task_result.id} {connection.in_atomic_block}")
    if context.attempt == 1:
        raise KeyError("card 4242")


@task
def hopeless():
    raise Reject("no such order")


@tasks.task(cron="0 3 * * *", completion="callback", timeout="1h")
async def nightly():
    await Note.objects.acreate(text="nightly")
