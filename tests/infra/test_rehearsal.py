import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "rehearse"


def test_the_deployed_stack_passes_its_rehearsal():
    result = subprocess.run([SCRIPT], capture_output=True, text=True, timeout=540)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The rehearsal passed" in result.stdout
