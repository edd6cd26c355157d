from .campaign import report, run


def test_a_campaign_goes_on_from_its_log(tmp_path, capsys):
    log = tmp_path / "log"
    log.write_text('{"seed": 1, "seconds": 0, "verdicts": {"numpy": ["CRASH", "noted earlier"]}}\n')
    run("tensors", range(1, 3), log, ["numpy"])
    assert not report(log)
    assert "numpy: 2 programs: 1 equal, 1 crash" in capsys.readouterr().out
