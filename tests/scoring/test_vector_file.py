import gzip
import struct

import pytest

from causerie.core.errors import DataError
from causerie.core.notices import recording_notices
from causerie.scoring import vector_file
from causerie.scoring.vector_file import read_vector_file

GLOVE = "the 0.5 -1.0 2.0\ncafé 1e-1 0.0 3.0\n7 4.0 5.0 6.0\n"
VECTORS = {"the": [0.5, -1, 2], "café": [pytest.approx(0.1), 0, 3], "7": [4, 5, 6]}


@pytest.fixture
def read(tmp_path):
    def read(contents, wanted=()):
        path = tmp_path / "vectors"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        words, matrix = read_vector_file(path, wanted)
        assert matrix.dtype == "float32"
        return dict(zip(words, matrix.tolist(), strict=True))

    return read


FORMS = {
    "glove": GLOVE,
    "fasttext": "3 3\n" + GLOVE.replace("\n", " \n"),
    "gzip": gzip.compress(GLOVE.encode(), mtime=0),
    "windows": "\ufeff3 3\r\n" + GLOVE.replace("\n", "\r\n"),
    "powershell": GLOVE.encode("utf-16"),
    "tabs": GLOVE.replace(" ", "\t"),
    "aligned": "\n  " + GLOVE.replace(" ", "   ").replace("\n", "\n\n").rstrip(),
    "tokens with spaces": GLOVE + ". . . 1.0 1.0 1.0\nthe end 1.0 1.0 1.0\nroute 66 1.0 1.0 1.0\nx\xa0y 1.0 1.0 1.0\n",
    "one with spaces first": "at name@domain.com 1.0 1.0 1.0\n" + GLOVE,
    "tokens that are spaces": GLOVE + "\x85 1.0 1.0 1.0\n  1.0 1.0 1.0\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form):
    with recording_notices() as notices:
        assert read(FORMS[form]) == VECTORS
    assert not notices


def test_the_lower_case_spelling_wins_and_otherwise_the_first(read):
    assert read("The 1.0\nParis 2.0\nthe 3.0\nPARIS 4.0\nTHE 5.0\nthe 6.0\n") == {"the": [3], "paris": [2]}


def test_beyond_the_common_words_only_wanted_ones_are_kept(read, monkeypatch):
    monkeypatch.setattr(vector_file, "COMMON_WORDS", 1)
    assert read("A 1.0\nb 2.0\nC 3.0\na 4.0\n", {"c"}) == {"a": [4], "c": [3]}
    with pytest.raises(DataError, match="line 2: 'b' is followed by 1 value"):
        read("a 1.0 1.0\nb 2.0\n")


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (GLOVE + "cut 1.0 2.0", "line 4: 'cut' is followed by 2 value"),
        (GLOVE + "8 1.0 2.0", "line 4: '8' is followed by 2 value"),
        (GLOVE + "long 1.0 2.0 3.0 4.0", "line 4: 'long' is followed by 4 value"),
        ("3 2\n" + GLOVE, "line 2: 'the' is followed by 3 value"),
        (GLOVE + "bad 1.0 x 3.0", "line 4: 'x' is not a finite number"),
        (GLOVE + "bad 1.0 nan 3.0", "line 4: 'nan' is not a finite number"),
        (GLOVE + "bad 1.0 1e99 3.0", "line 4: '1e99' is not a finite number"),
        ("the,0.5,1.0\n", "line 1: 'the,0.5,1.0' is not a word vector"),
        ("", "the file is empty"),
        ("0 3\n", "no word vectors"),
        (b"1 3\nthe " + struct.pack("<3f", 0.5, -1, 2), "word2vec's binary format. Convert it"),
        (struct.pack("<3i", 793712314, 12, 300), r"the \.vec file"),
        (b"PK\x03\x04rest", "zip archive. Unpack it"),
        (gzip.compress(GLOVE.encode(), mtime=0)[:-12], "damaged or cut short"),
    ],
)
def test_faults_name_the_place_and_the_cause(read, contents, problem):
    with pytest.raises(DataError, match=f"vectors.*{problem}"):
        read(contents)


@pytest.mark.parametrize(
    ("contents", "warning"),
    [("9 3\n" + GLOVE, "has 3 vectors, though its header says 9"), (GLOVE.encode() + b"x\xc3 1 1 1", "1 word(s)")],
)
def test_a_file_that_can_be_used_in_part_draws_a_warning(read, contents, warning):
    with recording_notices() as notices:
        assert read(contents) == VECTORS
    assert warning in notices[0][0]
