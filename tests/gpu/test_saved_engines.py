import hashlib

import numpy as np

from tests.cli import collect, measure


def build(path, *flags):
    collect("build", "builtin:tiny", "--precision", "fp16", *flags, "--output", path)
    return path


def test_buffers_follow_the_engine_whatever_the_data_is(tmp_path):
    engines = [build(tmp_path / f"{io}.engine", "--io-precision", io) for io in ("fp32", "native")]
    np.savez(tmp_path / "half.npz", input=np.random.default_rng(0).random((1, 3, 32, 32)).astype(np.float16))
    rows = measure(*engines, "--inputs", tmp_path / "half.npz")
    assert [(row["io_precision_used"], row["input_bytes"]) for row in rows] == [("fp32", 12288), ("fp16", 6144)]
    assert {(row["precision"], row["status"], row["output_check"]) for row in rows} == {("fp16", "ok", "unchecked")}
    (checked,) = measure("builtin:tiny", "--precision", "fp16", "--inputs", tmp_path / "half.npz")
    assert (checked["engine_hash"], checked["output_check"]) == (rows[0]["engine_hash"], "pass")

    collect("build", "--from", checked["id"], "--output", tmp_path / "again.engine")
    assert hashlib.sha256((tmp_path / "again.engine").read_bytes()).hexdigest() == checked["engine_hash"]


def test_an_ultralytics_engine_is_timed_within_its_profile(tmp_path):
    profile = [f"--{end}-shapes=input:{size}x3x32x32" for end, size in (("min", 1), ("opt", 2), ("max", 4))]
    path, header = build(tmp_path / "yolo.engine", *profile), b'{"task": "detect"}'
    path.write_bytes(len(header).to_bytes(4, "little") + header + path.read_bytes())
    assert [row["batch_size"] for row in measure(path)] == [2]
    inside, outside = measure(path, "--batch", "4,8")
    assert (inside["status"], inside["output_bytes"], outside["status"]) == ("ok", 160, "unsupported")


def test_an_engine_of_another_version_says_how_to_rebuild(tmp_path):
    path = build(tmp_path / "old.plan")
    plan = path.read_bytes()
    path.write_bytes(plan[:8] + bytes(24) + plan[32:])
    assert "trt-collect build" in collect("run", path, code=2).stderr
