import subprocess
import sys

import pandas as pd


def test_the_demo_ends_with_a_shortlist(tmp_path):
    subprocess.run([sys.executable, "-m", "recsys", "demo", tmp_path, "--interactions", "2000"], check=True)
    assert pd.read_csv(tmp_path / "shortlist.csv").groupby("job_id").size().tolist() == [10] * 50
