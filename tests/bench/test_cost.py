import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/cost.md").read_text()


def test_the_cost_page_is_what_the_script_prints():
    # In a process of its own: the script counts what the logger writes, and a process has only one logger.
    unlinted = os.environ | {"CDK_VALIDATION": "false"}
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.bench.cost"], cwd=ROOT, env=unlinted, text=True
    )
    method = re.search(
        r"<!-- cost -->\n(.*)<!-- /cost -->", (ROOT / "docs/performance.md").read_text(), re.S
    )[1]
    assert printed == PAGE + method, "run scripts/cost --write"


@pytest.mark.parametrize(("column", "most"), [(0, 9.80), (1, 28), (2, 100)], ids=["idle", "1m", "10m"])
def test_a_months_bill_stays_within_its_budget(column, most):
    assert float(re.findall(r"\*\*\$([\d.]+)\*\* \|", PAGE)[column]) <= most


def test_an_idle_stack_with_minimal_monitoring_costs_at_most_5_dollars_a_month():
    assert float(re.search(r'"minimal".*? costs \*\*\$([\d.]+)', PAGE)[1]) <= 5


def test_a_million_waiting_jobs_cost_at_most_4_dollars_a_month():
    stored, audited = re.search(r"A million future jobs \| \$([\d.]+) .*? \$([\d.]+) for", PAGE).groups()
    assert float(stored) + float(audited) <= 4
