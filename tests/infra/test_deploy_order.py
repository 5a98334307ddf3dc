import re

from tests.infra.stacks import configured


def test_the_auditor_that_migrates_the_table_is_deployed_after_every_other_reader():
    template = configured()
    functions = {id for id in template.of_type("AWS::Lambda::Function") if "SchedulerFunctions" in id}
    (auditor,) = (id for id in functions if "Auditor" in id)
    later = {id for id in functions if id not in template.resources[auditor]["DependsOn"]}
    assert all(re.search("Auditor|Provisioner|DeclaredJobs", id) for id in later), later
    assert len(functions - later) >= 4
