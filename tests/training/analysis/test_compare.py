from fenlei import Classifier


def test_compare_ranks_and_keeps_the_winner(fenlei, reviews, quick_config, tmp_path):
    options = (
        "--arch",
        "blend",
        "--arch",
        "textcnn",
        "--pretrained",
        "none",
        "--config",
        quick_config,
    )
    _, _, *lines = fenlei("compare", reviews, *options, "--out", tmp_path / "best").splitlines()
    names, accuracies = zip(
        *((line[:16].strip(), float(line[16:24])) for line in lines), strict=True
    )
    assert set(names) == {"blend", "textcnn", "linear baseline"}
    assert list(accuracies) == sorted(accuracies, reverse=True) and accuracies[0] > 95
    kept = Classifier.load(tmp_path / "best", "cpu").manifest.architecture
    assert kept == next(name for name in names if name != "linear baseline")
