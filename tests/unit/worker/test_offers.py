from duly.formats import jobsfile

FILE = """
jobs:
  backup: &job {schedule: {every: 1h}, target: {type: sqs, arn: queue}, completion: callback}
  other: *job
commands:
  backup: {run: "true"}
"""


def test_a_jobs_file_says_which_jobs_a_worker_takes_before_it_begins():
    jobs = jobsfile.parse(FILE).jobs
    assert (jobs["backup"]["start_required"], "start_required" in jobs["other"]) == (True, False)
