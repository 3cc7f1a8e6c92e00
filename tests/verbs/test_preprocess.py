import json
import os
import shutil
import signal
import stat
import subprocess
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

import rayscreen
import support
from rayscreen import config
from rayscreen.io import storage
from rayscreen.lanes.body.labels import read_labels
from rayscreen.lanes.body.zones.store import CropStore
from rayscreen.lanes.body.zones.views import TSA


@pytest.fixture
def preprocess(cli, few, tmp_path):
    def call(*options, status=0, scans=few):
        printed = cli("preprocess", scans, tmp_path / "store", "--json", *options, status=status)
        return json.loads(printed.out) if printed.out else printed.err

    return call


def times(folder):
    return {path.stem: path.stat().st_mtime_ns for path in folder.glob("*.parquet")}


def test_plain_pyarrow_reads_each_zone_and_view_once(store, scans):
    table = pq.read_table(store)
    keys = list(zip(*(table[name].to_pylist() for name in ("scan", "zone", "view"))))
    assert sorted(keys) == sorted((path.stem, *pair) for path in scans.glob("*.aps") for pair in TSA.pairs)

    row = table.slice(100, 1).to_pylist()[0]
    expected = rayscreen.segment(scans / f"{row['scan']}.aps").crops()
    np.testing.assert_array_equal(np.frombuffer(row["pixels"], np.uint8).reshape(100, 100), expected.pixels[100])
    np.testing.assert_allclose(row["polygon"], expected.polygons[100], atol=0.01)
    np.testing.assert_allclose(CropStore.open(str(store)).read(row["scan"]).rcv, expected.rcv, atol=1e-3)
    assert stat.S_IMODE((store / f"{row['scan']}.parquet").stat().st_mode) == 0o600


def test_format_1_is_as_documented(store):
    """Stores of this format are in users' hands: a change here needs a new version and a migration."""
    manifest = json.loads((store / "_store.json").read_text())
    assert manifest["format_version"] == 1 and manifest["settings"]["pose"].startswith("pose-")
    assert pq.read_table(store).column_names == ["scan", "zone", "view", "left", "top", "polygon", "rcv", "pixels"]
    assert (len(TSA.pairs), config.fingerprint(TSA.pairs)) == (242, "b4b26d06080539d9")


def test_bad_files_are_listed_while_the_rest_go_on(preprocess, few, tmp_path):
    (few / "cut.aps").write_bytes(next(few.glob("*.aps")).read_bytes()[:9000])
    (few / "gone.aps").symlink_to("nowhere")
    np.save(few / "_blank [1].npy", np.zeros((16, 330, 256)))
    for _ in range(2):
        summary = preprocess(status=3)
        assert {os.path.basename(it["file"]): it["message"][:12] for it in summary["rejected"]} == {
            "cut.aps": "is truncated",
            "gone.aps": "no such file",
        }
        assert [it["message"][:25] for it in summary["unusable"]] == ["the scan has blank frames"]
        assert pq.read_table(tmp_path / "store").num_rows == 3 * len(TSA.pairs)


def test_a_rerun_does_only_what_is_missing_changed_or_damaged(preprocess, few, scans, tmp_path):
    first, second, third = sorted(few.glob("*.aps"))
    store, other = tmp_path / "store", sorted(scans.glob("*.aps"))[9]
    preprocess()
    before = times(store)
    assert preprocess()["processed"] == 0 and times(store) == before

    shutil.copy(other, few)
    shutil.copy(other, first)
    (store / f"{second.stem}.parquet").write_bytes(b"")
    assert preprocess()["processed"] == 3 and times(store)[third.stem] == before[third.stem]
    crops = CropStore.open(str(store))
    np.testing.assert_array_equal(crops.read(first.stem).pixels, crops.read(other.stem).pixels)

    first.write_bytes(b"no longer a scan")
    third.unlink()
    assert preprocess(status=3)["kept"] == 1
    assert set(pq.read_table(store)["scan"].to_pylist()) == {second.stem, third.stem, other.stem}


def test_labels_follow_the_label_file_and_earlier_batches_keep_theirs(preprocess, few, unseen, tmp_path):
    first, second, _ = (path.stem for path in sorted(few.glob("*.aps")))
    preprocess()
    read_labels(str(few / "labels.csv")).without([first]).write(str(few / "labels.csv"))
    preprocess()
    newcomer = next(unseen.glob("*.aps"))
    preprocess("--labels", unseen / "labels.csv", scans=newcomer)
    stored = read_labels(str(tmp_path / "store" / "_labels.csv"))
    assert first not in stored.values and {second, newcomer.stem} <= stored.people.keys()


def test_nothing_is_replaced_unasked(preprocess, cli, few, unseen, tmp_path):
    assert "in the way" in cli("preprocess", few, few, status=2).err
    preprocess()
    before = times(tmp_path / "store")
    (tmp_path / "other").mkdir()
    shutil.copy(next(unseen.glob("*.aps")), tmp_path / "other" / next(few.glob("*.aps")).name)
    assert "would replace" in preprocess(scans=tmp_path / "other", status=2)
    assert "--overwrite" in preprocess("--refine", "none", status=2)
    assert times(tmp_path / "store") == before
    assert preprocess("--refine", "none", "--overwrite")["processed"] == 3


def test_urls_serve_as_source_and_store(cli, few):
    for path in few.iterdir():
        storage.write(f"memory://lab/scans/{path.name}", path.read_bytes())
    runs = [cli("preprocess", "memory://lab/scans", "memory://lab/store", "--json").out for _ in range(2)]
    assert [(json.loads(out)["usable"], json.loads(out)["processed"]) for out in runs] == [(3, 3), (3, 0)]


def test_after_kills_on_ray_nothing_is_lost_or_doubled(cli, scans, store, tmp_path):
    links, out = tmp_path / "links", tmp_path / "store"
    links.mkdir()
    for copy in range(5):
        for path in scans.glob("*.aps"):
            (links / f"{path.stem}-{copy}.aps").symlink_to(path)
    shutil.copy(scans / "labels.csv", links)
    for reached in (5, 70):
        command = [support.BIN / "rayscreen", "preprocess", links, out]
        with subprocess.Popen(command, env=support.environment(), start_new_session=True) as process:
            while len(times(out)) < reached and process.poll() is None:
                time.sleep(0.005)
            os.killpg(process.pid, signal.SIGKILL)
    time.sleep(2)  # for Ray's workers to notice
    before = times(out)
    assert 70 <= len(before) < 240
    with pytest.raises(rayscreen.InputError, match="unfinished"):
        CropStore.open(str(out)).whole_entries()

    summary = json.loads(support.rayscreen("preprocess", links, out, "--json").stdout)
    assert summary["unchanged"] == len(before) and before.items() <= times(out).items()
    assert not list(out.glob(".*")) and pq.read_table(out, columns=["zone"]).num_rows == 240 * len(TSA.pairs)
    for path in out.glob("*.parquet"):
        undisturbed = pq.read_table(store / f"{path.stem[:32]}.parquet")
        assert pq.read_table(path)["pixels"].equals(undisturbed["pixels"])


def test_a_store_is_its_owners_alone(store):
    assert not any(path.stat().st_mode & 0o077 for path in [store, *store.glob("*.parquet")])
