import pytest

from rayscreen.errors import InputError
from rayscreen.io.yaml_files import read_config
from rayscreen.lanes.body.raadnet.config import PRESETS
from rayscreen.service.config import ServiceConfig


def load(tmp_path, text):
    (path := tmp_path / "config.yaml").write_bytes(text.encode())
    return read_config(PRESETS["fast"], str(path))


@pytest.mark.parametrize(
    "text",
    [
        "width: 8\nschedule:\n  learning_rate: 1e-3\n",
        "\ufeffwidth: 8.0\r\nschedule: {learning_rate: 0.001}  # slower\r\n",
        "width:\xa08\nschedule:\n\xa0\xa0learning_rate: 0.001\n",
        '{"width": "8", "schedule": {"learning_rate": 0.001}}',
    ],
)
def test_a_file_changes_only_what_it_names(tmp_path, text):
    loaded = load(tmp_path, text)
    assert (loaded.width, loaded.schedule.learning_rate) == (8, 0.001)
    assert loaded.schedule.epochs == PRESETS["fast"].schedule.epochs


def test_a_file_with_every_line_commented_out_changes_nothing(tmp_path):
    assert load(tmp_path, "# width: 8\n") == PRESETS["fast"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("widht: 8", "did you mean width"),
        ("schedule: {epoch: 3}", "did you mean schedule.epochs"),
        ("width: 2.5", "width cannot be 2.5"),
        ("width: yes", "width cannot be True"),
        ("architecture: slow", "architecture cannot be 'slow'; it is one of fast, paper"),
        ("folds: 1", "folds must be"),
        ("balance: .nan", "balance must be"),
        ("schedule: 3", "schedule must hold"),
        ("epochs: 3", "did you mean schedule.epochs. That is `epochs:`, indented under `schedule:`"),
        ("Learning-Rate: 0.1", "did you mean schedule.learning_rate"),
        ("width: 8\nfolds: 4\nwidth: 9", "has the key width twice"),
        ("width: 2024-13-45", "not valid YAML"),
        ("schedule:\n\tepochs: 3", "not valid YAML"),
        ("[1, 2]", "must hold"),
        ("width: [", "not valid YAML"),
        ("[" * 5000, "not valid YAML"),
        ("#" * 100_000, "over the limit"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=f"config.yaml: .*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize("changes", [{"audit": None}, {"audit": ["a"]}, {"body": {"a": 1}}, {"models": {"body": "a"}}])
def test_a_value_that_is_no_text_never_becomes_a_path(changes):
    with pytest.raises(InputError, match=r"cannot be|unknown key"):
        ServiceConfig().changed(changes)
