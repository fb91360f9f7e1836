"""A zip or tar archive gives the same runs as the folder that it unpacks to."""

import gzip
import io
import secrets
import shutil
import stat
import tarfile
import zipfile

import fsspec
import pytest

import exporter
from exporter.base import limits
from exporter.base.zstd import zstd
from exporter.sources.archives import Archive
from tests.support import data, stores
from tests.support.lakes import NOTHING_FOUND, cli, content, contents, rows, steps_in

FILES = {"step_1.pb": data.small_step(1), "train/step_2.pb.gz": gzip.compress(data.small_step(2)), "notes.md": b"#"}


def as_zip(files, **options):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", **{"compression": zipfile.ZIP_DEFLATED} | options) as archive:
        for name, held in files.items():
            archive.writestr(name, held)
    return saved.getvalue()


def as_tar(files):
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w") as archive:
        for name, held in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(held)
            archive.addfile(info, io.BytesIO(held))
    return saved.getvalue()


PACKERS = {
    "zip": as_zip,
    "tar": as_tar,
    "tar.gz": lambda files: gzip.compress(as_tar(files)),
    "TGZ": lambda files: gzip.compress(as_tar({f"./{name}": held for name, held in files.items()})),
    "tar.zst": lambda files: zstd.compress(as_tar(files)),
}


def runs_in(lake):
    return rows(lake, "SELECT run, step FROM traces ORDER BY step")


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.quick_cases(1)
def test_named_or_found_and_read_only_once(ending, logs, tmp_path, monkeypatch):
    path = data.write(logs / f"exp.{ending}", PACKERS[ending](FILES))
    exporter.export(path, tmp_path / "named")
    assert runs_in(tmp_path / "named") == [("exp", 1), ("train", 2)]
    summary = exporter.export(logs, lake := tmp_path / "found")
    assert (summary["ok"], summary["warnings"], runs_in(lake)) == (True, [], [("exp", 1), ("exp/train", 2)])
    with monkeypatch.context() as patch:
        patch.delattr(Archive, "_candidates")
        assert exporter.export(logs, lake)["sources"]["unchanged"] == 2
    data.write(path, PACKERS[ending](FILES | {"step_3.pb": data.small_step(3)}))
    assert exporter.export(logs, lake)["traces"] == 1
    next(lake.glob("node_execs/**/*.parquet")).unlink()
    assert exporter.repair(lake)["ok"] and steps_in(lake) == [1, 2, 3]
    assert exporter.verify(lake).items() >= NOTHING_FOUND.items()


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_real_profile_from_any_store(form, tmp_path, lake):
    path = shutil.make_archive(tmp_path / "jax_clean", form, data.PROFILES, "jax_clean")
    url = f"memory://{secrets.token_hex(4)}/{path.rpartition('/')[2]}"
    fsspec.filesystem("memory").put_file(path, url)
    assert content(url) == content(data.PROFILES / "jax_clean")
    exporter.export(url, lake)
    assert rows(lake, "SELECT DISTINCT run, capture FROM step_summary") == [("jax_clean", "2026_12_25_16_59_28")]


@pytest.mark.parametrize("replace", [False, True])
def test_an_archive_beside_its_unpacked_folder_doubles_and_loses_nothing(replace, logs, lake):
    for step in (1, 2):
        data.write(logs / f"exp/step_{step}.pb", data.small_step(step))
    data.write(logs / "exp.zip", as_zip({"exp/step_1.pb": data.small_step(1), "__MACOSX/exp/._step_1.pb": b"x"}))
    for _ in range(2):
        assert exporter.export(logs, lake, replace=replace)["ok"]
        assert runs_in(lake) == [("exp", 1), ("exp", 2)]


@pytest.mark.slow
def test_a_zip_on_a_web_server_that_ignores_ranges(logs, lake):
    data.write(logs / "exp.zip", as_zip(FILES))
    with stores.web_server(logs) as url:
        assert exporter.export(f"{url}/exp.zip?signature=secret", lake)["ok"]
    assert runs_in(lake) == [("exp", 1), ("train", 2)]
    assert not any(b"secret" in saved for saved in contents(lake).values())


def test_a_further_top_folder_renames_no_run(logs, lake):
    files = {"exp/train/step_1.pb": data.small_step(1)}
    for more in ({}, {"other/step_2.pb": data.small_step(2)}):
        exporter.export(data.write(logs / "exp.zip", as_zip(files | more)).parent, lake)
    assert runs_in(lake) == [("exp/train", 1), ("exp/other", 2)]


def test_paths_in_an_archive_stay_names(logs, lake, tmp_path):
    files = {"../../up/step_1.pb": data.small_step(1), f"{tmp_path}/out/step_2.pb": data.small_step(2)}
    data.write(logs / "a.tar", as_tar(files))
    data.write(logs / "b.zip", as_zip({"win\\step_3.pb": data.small_step(3)}))
    exporter.export(logs, lake)
    assert runs_in(lake) == [("a/up", 1), (f"a{tmp_path}/out", 2), ("b/win", 3)]
    assert sorted(tmp_path.iterdir()) == [lake, logs]


TAR, BOMB = as_tar(FILES), {"step_1.pb": bytes(40 * 2**20)}
FAULTS = {
    "cut.zip": (lambda: as_zip(FILES)[:-30], "cut short or damaged"),
    "cut.tar": (lambda: TAR[:1024], "at byte 1,024"),
    "header.tar": (lambda: TAR[:1024] + b"?" + TAR[1025:], "at byte 1,024"),
    "cut.tar.gz": (lambda: gzip.compress(TAR)[:-4], "cut short"),
    "checksum.tar.gz": (lambda: gzip.compress(TAR)[:-8] + bytes(8), "damaged"),
    "checksum.zip": (lambda: as_zip({"step_1.pb": b"abcd"}, compression=0).replace(b"abcd", b"abce"), "Bad CRC"),
    "bzip2.zip": (lambda: as_zip({"step_1.pb": b"abcd"}, compression=zipfile.ZIP_BZIP2), "deflate"),
    "bomb.zip": (lambda: as_zip(BOMB), "300 times"),
    "bomb.tar.gz": (lambda: gzip.compress(as_tar(BOMB)), "300 times"),
    "many.zip": (lambda: as_zip({f"{n}.md": b"" for n in range(11)}), "over 10 files"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.quick_cases(1)
def test_a_bad_archive_fails_once_by_name_and_stops_nothing_else(name, logs, lake, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_FILES", 10)
    make, words = FAULTS[name]
    data.write(logs / name, make())
    data.write(logs / "step_9.pb", data.small_step(9))
    for status in (1, 0):
        said = cli("export", logs, lake, status=status).stderr
        assert name in said and words in said
    assert steps_in(lake) == [9]


def test_an_archive_that_is_not_read_says_so(logs, lake):
    data.write(logs / "outer.zip", as_zip({"inner.tar": TAR}))
    assert "inner.tar: not an input: it is an archive" in cli("export", logs, lake).stderr
    assert "unpack it" in cli("export", data.write(logs / "download", as_zip(FILES)), lake, status=1).stderr


def test_a_link_in_a_zip_is_left_out(logs, lake):
    link = zipfile.ZipInfo("latest.xplane.pb")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    summary = exporter.export(data.write(logs / "a.zip", as_zip({**FILES, link: b"train/step_2.pb.gz"})), lake)
    assert summary["ok"] and steps_in(lake) == [1, 2]
