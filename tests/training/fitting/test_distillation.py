"""A student learns from its teacher, and is validated on rows that neither has seen."""

import random

import pytest

from fenlei import Classifier
from fenlei.errors import FenleiError
from fenlei.evaluation.metrics import were_trained_on
from fenlei_training import train
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.fitting.distillation import make_teacher, validate_on_unseen
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.encoders import SYNONYM
from tests.helpers.networks import quick_settings
from tests.helpers.samples import labelled, make_reviews, make_tickets

QUICK = {"epochs": 3, "vector_width": 16, "vector_epochs": 2, "device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def teacher(models_folder):
    return Classifier.load(models_folder / "mwmpcnn", "cpu", 1)


def columns(rows):
    return [text for text, _ in rows], [label for _, label in rows]


def accuracy(model, rows):
    texts, labels = columns(rows)
    found = model.classify(texts)
    return sum(each.label == label for each, label in zip(found, labels, strict=True)) / len(rows)


@pytest.mark.parametrize("arch", ["textcnn", "blend", "transformer"])
def test_a_student_with_a_few_rows_learns_the_rest_from_a_corpus(arch, teacher, tmp_path):
    few = list({label: (text, label) for text, label in make_reviews(40, seed=5)}.values())
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n".join(text for text, _ in make_reviews(400, seed=6)), "utf-8")
    settings = choose_settings(arch, **quick_settings(arch) | {"epochs": 40})
    plan = Plan(arch, settings, Resources(corpus=[corpus], teacher=teacher), threads=1)
    train_model(plan, tmp_path / "student", labelled(few))
    student = Classifier.load(tmp_path / "student", "cpu", 1)
    assert accuracy(student, make_reviews(200, seed=7)) > 0.85
    assert student.manifest.training["teacher"] == f"mwmpcnn {teacher.version}"


def test_copies_add_no_word_to_the_vocabulary(teacher):
    rows = make_reviews(60, seed=5)
    rows[0] = (f"{rows[0][0]} hunter2secret", rows[0][1])
    alone, taught = (
        train(*columns(rows), arch="textcnn", teacher=each, **QUICK) for each in (None, teacher)
    )
    assert taught.vocabulary.words == alone.vocabulary.words
    assert not any(b"hunter2" in content for content in taught.files.values())


def test_validation_rows_are_new_to_the_teacher_and_are_never_labelled(teacher, tmp_path):
    rows = make_reviews(600) + make_reviews(200, seed=8)
    dataset = prepare_dataset(labelled(rows), None, Resources(), choose_settings("textcnn"))
    dataset = validate_on_unseen(dataset, teacher, is_held_out=True)
    held_out = [row.text for row in dataset.validation]
    assert 40 < len(held_out) < 120
    assert not any(were_trained_on(held_out, teacher))

    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n".join(map(str.upper, held_out)), "utf-8")
    taught = make_teacher(teacher, dataset, [corpus], seed=0).encode(teacher.vocabulary)
    assert len(taught.texts) > 3 * len(rows)
    assert {tuple(teacher.encode(text)) for text in held_out}.isdisjoint(map(tuple, taught.texts))
    assert all(sum(label.values()) == pytest.approx(1, abs=1e-3) for label in taught.labels)


def test_a_teacher_that_saw_every_row_needs_other_validation_rows(models_folder):
    rows, teacher = columns(make_reviews(600)), models_folder / "blend"
    for dev in (None, rows):
        with pytest.raises(FenleiError, match=r"teacher was trained on .*dev"):
            train(*rows, arch="textcnn", teacher=teacher, dev=dev, **QUICK)


def test_a_teacher_with_other_labels_is_refused_with_their_names(teacher):
    first = teacher.labels[0]
    rows = [(text, "misc" if label == first else label) for text, label in make_reviews(60)]
    with pytest.raises(FenleiError, match=f"teacher has .?{first}.*data has .?misc"):
        train(*columns(rows), arch="textcnn", teacher=teacher, **QUICK)


def test_a_student_learns_several_labels(multi_label_folder):
    rows, teacher = make_tickets(900), multi_label_folder / "mwmpcnn"
    student = train(
        *columns(rows[:300]),
        arch="textcnn",
        teacher=teacher,
        dev=columns(make_tickets(100, seed=3)),
        **QUICK,
    )
    texts, labels = columns(random.Random(0).sample(make_tickets(200, seed=4), 100))
    right = [set(a.labels) == set(b) for a, b in zip(student.classify(texts), labels, strict=True)]
    assert sum(right) > 80


@pytest.mark.parametrize("arch", ["mwmpcnn", "iablstm", "at-doucnn", "dac-rnn", "cnnsvm"])
def test_a_published_network_learns_from_a_cascade_on_an_encoders_vectors(
    arch, tiny_encoder, models_folder
):
    options = {"pretrained": str(tiny_encoder), "teacher": models_folder / "cascade", "epochs": 10}
    model = train(*columns(make_reviews(150, seed=5)), arch=arch, **QUICK | options)
    assert accuracy(model, make_reviews(200, seed=7)) > 0.9
    assert model.manifest.training["teacher"].startswith("cascade ")
    assert model.manifest.training["encoder"]["name"] == "tiny"
    assert model.manifest.training["vectors"][0] == "encoder"
    assert SYNONYM in model.vocabulary.words
