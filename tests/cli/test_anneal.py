import json

GSET = "4 4\n1 2 1\n2 1 2\n2 3 -1.5\n3 3 7\n"


def test_the_command_prints_a_table_or_json(command, tmp_path):
    graph, saved = tmp_path / "[red]G0", tmp_path / "state"
    graph.write_text(GSET)
    code, table, bar = command("anneal", graph, "--sweeps", 20, "--progress", "--output", saved)
    assert code == 0
    assert "[red]G0" in table
    assert ["Cut", "3"] in [line.split() for line in table.splitlines()]
    assert "100%" in bar
    first, second, third, _ = saved.read_text().split()
    assert first != second == third

    code, printed, errors = command("anneal", graph, "--target", -3, "--json")
    result = json.loads(printed)
    assert (code, errors, result["energy"], result["status"]) == (0, "", -3, "target_reached")


def test_the_command_tells_bad_input_from_a_failed_search(command, tmp_path):
    (tmp_path / "a.wcnf").write_text("h 1 0\nh -1 0\n")
    for options, expected, cause in [
        (["--sweeps", 10], 1, "hard clauses"),
        (["--sweeps", 0], 2, "sweeps must be"),
        (["--colors", 3], 2, ".col files"),
    ]:
        code, printed, errors = command("anneal", tmp_path / "a.wcnf", *options)
        assert (code, printed, errors.count("\n")) == (expected, "", 1)
        assert cause in errors
