from rayscreen.io import progress


def test_a_log_gets_an_estimate_that_leaves_start_up_out(monkeypatch, capsys):
    times = iter([100, 110, 111, 190])
    monkeypatch.setattr(progress, "_shown", True)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(times))
    with progress.track("Work", 100) as report:
        for done in (10, 20, 21, 100):
            report(done)
    printed = capsys.readouterr()
    assert (printed.out, printed.err) == ("", "Work: 20%, 0:01:20 left\nWork: 100%, 0:00:00 left\n")
