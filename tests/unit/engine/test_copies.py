import pytest

from duly.core.model.namespace.settings import Namespace, NamespaceCopy
from duly.engine.store import reads
from duly.engine.store.context import Settings
from duly.engine.store.copies import COPY_SECONDS
from tests.support.world import World

LARGE = Settings().copies_from_shards
TEAM = Namespace(name="team")


def read_by_a_new_process(world, name="team"):
    world.deploy(shards=LARGE)
    return reads.namespace(world.context, name)


def write_as_the_release_does(world, rate):
    world.deploy(shards=1)
    world.named.put(Namespace(name="team", rate=rate))


@pytest.mark.parametrize("rate", [5, None])
def test_on_a_large_stack_only_the_first_reader_reads_the_shared_partition(rate):
    world, asked = World(), []
    if rate:
        write_as_the_release_does(world, rate)
    get_many = world.store.get_many
    world.store.get_many = lambda keys: (asked.extend(keys), get_many(keys))[1]
    found = [read_by_a_new_process(world) for _ in range(20)]
    assert {(each.rate, bool(each.revision)) for each in found} == {(rate, bool(rate))}
    assert asked.count(TEAM.key) == 1


def test_a_new_quota_and_a_first_job_show_in_the_copy_at_once():
    world = World()
    assert not read_by_a_new_process(world, "default").revision
    world.put(delay=60)
    assert read_by_a_new_process(world, "default").revision
    world.named.put(Namespace(name="default", rate=5))
    assert read_by_a_new_process(world, "default").rate == 5


def test_a_slow_reader_does_not_put_an_older_quota_back():
    world = World()
    write_as_the_release_does(world, 1)
    get_many = world.store.get_many

    def overtaken(keys):
        rows = get_many(keys)
        if TEAM.key in keys:
            world.store.get_many = get_many
            world.deploy(shards=LARGE)
            world.named.put(Namespace(name="team", rate=2))
        return rows

    world.store.get_many = overtaken
    assert [read_by_a_new_process(world).rate for _ in range(2)] == [1, 2]


def test_a_quota_that_was_set_during_a_rollback_shows_once_the_copy_is_old():
    world = World()
    read_by_a_new_process(world)
    write_as_the_release_does(world, 5)
    world.clock.sleep(COPY_SECONDS)
    assert read_by_a_new_process(world).rate == 5


def test_a_small_stack_keeps_no_copies():
    world = World(shards=LARGE - 1)
    world.named.put(TEAM)
    reads.namespace(world.context, "team")
    assert NamespaceCopy.key_of("team") not in world.store.rows
