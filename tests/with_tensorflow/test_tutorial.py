"""The tutorial, followed after its install."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.data import ROOT


def test_it_leads_to_the_cause_and_the_mend_removes_it(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "train.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    _, _, ragged, query, padded, compared, _ = (
        subprocess.check_output(["bash", "-euc", block], cwd=tmp_path, env=environment, text=True)
        for block in re.findall(r"(?s)```sh\n(.*?)```", page)[1:]
    )
    assert "1. Compiling" in ragged and "in steps 3, 7, 11, 15 and 19" in ragged
    assert re.search(r"3 +compile", query)
    assert "padded: 20 steps" in padded and "Compiling" not in padded
    assert "compile" in compared and compared.endswith("exit status 3\n")
    assert "The slowest step" in (tmp_path / "report.html").read_text()
