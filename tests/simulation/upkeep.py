"""What happens to the table from outside the engine: TTL, and a restore from a backup."""

from duly.core.storage.rows import ANY, Delete, Put
from duly.testing.store import MemoryStore
from tests.simulation.plan import RESTORE_TAKES

COMMITS_END_WITHIN = 10
"""Seconds after a process has died, for one that lands late and is then half visible."""


def remove_expired_rows(plan, cluster, evidence):
    """Each at its own time, so late and in any order. One that was written since is judged afresh."""
    scheduler, database, weather = cluster.scheduler, cluster.database, cluster.weather
    chance = weather.random.choice((0.1, 0.4, 0.9))
    while scheduler.now < plan.end + 300:
        in_outage = plan.outage_at < scheduler.now < plan.outage_at + plan.outage
        scheduler.sleep_until(plan.outage_at + plan.outage if in_outage else scheduler.now + 3.1)
        for key, row in list(database.memory.rows.items()):
            expired = row.expires_at is not None and row.expires_at <= scheduler.now
            if expired and key not in database.locked and weather.random.random() < chance:
                weather.struck["ttl"] += 1
                evidence.note_removal(key, by_ttl=True)
                database.memory.apply(Delete(key, ANY))


def restore_from_backup(plan, cluster, evidence, users):
    """Jobs fire on after the backup. Users wait, so that the backup holds all that they have been told."""
    scheduler, database, weather = cluster.scheduler, cluster.database, cluster.weather
    while users.asking or database.locked:
        scheduler.sleep(0.3)
        if scheduler.now > plan.faults_end - RESTORE_TAKES:
            return
    backup, rewind = MemoryStore(), evidence.back_up()
    for row in database.memory.rows.values():
        backup.apply(Put(row, ANY))
    stops_at = scheduler.now + weather.random.uniform(5, RESTORE_TAKES - COMMITS_END_WITHIN - 10)
    users.away_until = stops_at + COMMITS_END_WITHIN + 0.1
    scheduler.sleep_until(stops_at)

    weather.struck["restore"] += 1
    cluster.outage(COMMITS_END_WITHIN + 0.05, api_too=True)
    scheduler.sleep(COMMITS_END_WITHIN)
    # The runbook asks for a time after the old table has stopped firing.
    cut_off = int(stops_at) + weather.random.choice((3, 7, 25))
    database.memory = backup
    rewind(cut_off)
    cluster.deploy(restored_at=cut_off)
