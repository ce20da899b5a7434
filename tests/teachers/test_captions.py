import json
from pathlib import Path

import pytest

from causerie import UserError, create_teacher
from tests.support.images import write_pictures


def examples(task, **options):
    corpus = create_teacher(str(task), **options).corpus
    messages = map(corpus.message, range(len(corpus)))
    return [(Path(each["image"]), each.get("text"), each.labels) for each in messages]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("captions.csv", 'image,caption\n0.png,"a, b"\n1.png,é\n0.png,c\n'.encode()),
        ("captions.txt", "Image\tCaption\r\n0.png\ta, b\r\n1.png\té\r\n0.png\tc\r\n1.png\t\r\n".encode("utf-16")),
        (
            "results.csv",
            "image_name| comment_number| comment\n0.png| 0| a, b\n1.png| 0| é\n0.png| 1| c\n".encode("utf-8-sig"),
        ),
        ("metadata.csv", "text;file_name\na, b;0.png\né;1.png\nc;0.png\n".encode("cp1252")),
    ],
)
@pytest.mark.parametrize("images", [".", "images"])
def test_a_folder_with_a_table_gives_each_image_its_captions(name, content, images, tmp_path):
    write_pictures(tmp_path / images, 2)
    (tmp_path / name).write_bytes(content)
    expected = [(tmp_path / images / "0.png", None, ("a, b", "c")), (tmp_path / images / "1.png", None, ("é",))]
    assert examples(tmp_path) == examples(tmp_path / name) == expected


def test_a_table_may_have_questions_and_splits(tmp_path):
    write_pictures(tmp_path / "elsewhere", 2)
    (tmp_path / "qa.csv").write_text(
        "file,question,answer,split\n0.png,who,me,train\n0.png,why,so,train\n1.png,who,you,val\n"
    )
    found = examples(tmp_path / "qa.csv", image_folder=tmp_path / "elsewhere", datatype="train:ordered")
    assert [each[1:] for each in found] == [("who", ("me",)), ("why", ("so",))]
    with pytest.raises(UserError, match=r"such as 0\.png, are not beside it.*--image-folder"):
        examples(tmp_path / "qa.csv")


def write_coco(folder, part, **changes):
    write_pictures(folder / part, 2)
    images = [{"id": 7, "file_name": "0.png"}, {"id": 3, "file_name": "1.png"}]
    notes = [
        {"image_id": image, "id": 1, "caption": f"{part} {text}\n"} for image, text in ((3, "a"), (7, "b"), (3, "c"))
    ]
    path = folder / "annotations" / f"captions_{part}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"info": {}, "images": images, "annotations": notes} | changes))
    return path


def test_coco_is_read_from_its_folder_or_either_file(tmp_path):
    files = [write_coco(tmp_path, part) for part in ("train2017", "val2017")]
    for task in (tmp_path, *files):
        assert examples(task, datatype="valid") == [
            (tmp_path / "val2017/1.png", None, ("val2017 a", "val2017 c")),
            (tmp_path / "val2017/0.png", None, ("val2017 b",)),
        ]


@pytest.mark.parametrize(
    ("notes", "words"),
    [
        ([{"image_id": 9, "caption": "a"}], "record 1: there is no image with the id 9"),
        ([{"image_id": 3}], 'record 1: the annotation has no "caption"'),
        ([], "no captions"),
    ],
)
def test_faults_of_coco_are_named(notes, words, tmp_path):
    with pytest.raises(UserError, match=words):
        examples(write_coco(tmp_path, "train2017", annotations=notes))


def test_any_file_names_its_images_from_where_it_lies(tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"image": "pics/a.jpg", "text": "hi", "labels": ["b"], "episode_done": true}')
    assert examples(tmp_path / "chat.jsonl") == [(tmp_path / "pics/a.jpg", "hi", ("b",))]


def test_an_image_in_two_given_splits_draws_a_warning(tmp_path, capsys):
    write_pictures(tmp_path, 1)
    (tmp_path / "captions.csv").write_text("image,caption,split\n0.png,a,train\n0.png,b,test\n")
    examples(tmp_path)
    assert "such as 0.png, are in two splits" in "".join(capsys.readouterr())


def test_a_table_of_pictures_without_the_header_is_told_of_it(tmp_path):
    (tmp_path / "captions.csv").write_text("0.png,a red one\n1.png,a blue one\n")
    with pytest.raises(UserError, match="start with the header image,caption"):
        examples(tmp_path / "captions.csv")
