import pandas as pd

import recsys


def test_public_tenders(real_data, tmp_path):
    folder = real_data / "quebec_tenders_2009"
    config = tmp_path / "recsys.yaml"
    config.write_text(
        (folder / "recsys.yaml").read_text().replace("source: ", f"source: {folder}/") + "evaluation: {user_share: 0}\n"
    )
    later = recsys.run(config, as_of="2009-10-01").splits["later"]
    assert later.lift.is_above_zero
    assert not any(each.differences for each in recsys.verify(config))
    new = pd.read_parquet(folder / "jobs.parquet").query("posted_at >= '2009-10-01'").head(100)
    assert recsys.load(config).score(new).groupby("job_id").size().tolist() == [10] * 100
