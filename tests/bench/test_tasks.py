import re

from tests.bench import tasks


def test_a_schedule_and_each_kind_of_delivery_are_measured():
    assert len(re.findall(r"ms \| -?[\d.]+ ms \|", tasks.report(calls=2, rounds=1))) == 4
