import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus
from tests.io.samples import dense

MATRIX = [[2, 0, 1, 0], [0, 0, 0, 0], [0, 5, 0, 0], [1, 0, 0, 2], [0, 0, 0, 0]]
WORDS = ["apple", "NA", "café", "007"]
ENTRIES = "1 1 2\n1 3 1\n3 2 5\n4 1 1\n4 4 2\n"
BANNER = "%%MatrixMarket matrix coordinate real general\n"
FILES = {
    "docword.a.txt": f"5\n4\n5\n{ENTRIES}",
    "docword.tabs.txt": f"\ufeff5\n4\n5\n{ENTRIES}\n".replace(" ", " \t").replace("\n", "\r\n"),
    "a.mm": f"{BANNER}% a comment\n5 4 5     \n{ENTRIES}",
    "a.dat": "2 0:2 2:1\n0\n1 1:5\n2 3:2 0:1\n0\n",
}


@pytest.fixture(params=[None, 16], ids=["whole", "cut"])
def size(request):
    return request.param


@pytest.mark.parametrize("name", FILES)
def test_counts_come_as_csr_partitions_of_known_size(write, name, size):
    words = write("words.txt", "\n".join(WORDS))
    corpus = read_corpus(write(name, FILES[name]), vocabulary=words, partition_size=size)
    assert (corpus.vocabulary, corpus.documents.shape) == (WORDS, (5, 4))
    parts = [part.compute() for part in corpus.documents.blocks.ravel()]
    assert [part.shape[0] for part in parts] == list(corpus.documents.chunks[0])
    assert {(part.format, part.dtype) for part in parts} == {("csr", np.dtype("int32"))}
    assert scipy.sparse.vstack(parts).toarray().tolist() == MATRIX


def test_entries_may_come_by_column_and_be_weights(tmp_path, size):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.csc_matrix(MATRIX) / 2)
    assert dense(tmp_path / "a.mtx", partition_size=size and 64) == (np.array(MATRIX) / 2).tolist()


@pytest.mark.parametrize("dtype", [np.uint16, np.uint64, np.int64, np.float32])
@pytest.mark.parametrize("matrix", [MATRIX, [[2, 0, 1], [0, 0, 3], [1, 3, 0]]], ids=["any", "even"])
def test_what_scipy_writes_is_read(tmp_path, matrix, dtype, size):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.csr_matrix(matrix, dtype=dtype))
    assert dense(tmp_path / "a.mtx", partition_size=size) == matrix


@pytest.mark.parametrize("writer", ["MmCorpus", "BleiCorpus", "UciCorpus"])
def test_what_gensim_writes_is_read(tmp_path, writer):
    corpora = pytest.importorskip("gensim.corpora")
    documents = [["rain", "sea", "rain"], [], ["sea", "boat"]]
    dictionary = corpora.Dictionary(documents)
    path = str(tmp_path / "corpus")
    getattr(corpora, writer).serialize(path, list(map(dictionary.doc2bow, documents)), dictionary)
    dictionary.save_as_text(str(tmp_path / "words"))
    corpus = read_corpus(path, vocabulary=tmp_path / "words" if writer == "MmCorpus" else None)
    assert corpus.vocabulary == ["rain", "sea", "boat"]
    assert corpus.documents.compute().toarray().tolist() == [[2, 1, 0], [0, 0, 0], [0, 1, 1]]
    assert read_corpus(path, vocabulary=dictionary).vocabulary == corpus.vocabulary


def test_several_files_follow_each_other_and_find_their_words(write, tmp_path):
    for name in "ab":
        write(f"docword.{name}.txt", FILES["docword.a.txt"])
        write(f"vocab.{name}.txt", "\n".join(WORDS))
    assert dense(tmp_path) == 2 * MATRIX
    assert read_corpus(tmp_path).vocabulary == WORDS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.uci", f"5\n4\n6\n{ENTRIES}", "announces 6 entries, and there are 5"),
        ("a.uci", f"3\n4\n5\n{ENTRIES}", "line 7: document 4 is outside"),
        ("a.uci", "1\n1\n1\n\n1 0 1\n", "line 5: word 0 is outside"),
        ("a.uci", "1\n1\n1\n1 1 -3\n", "line 4: the count -3"),
        ("a.uci", "1\n1\n1\n1 1 nan\n", "line 4: the count nan"),
        ("a.uci", "1\n1\n2\n1 1 1\n1 1\n", "line 5 is '1 1', not"),
        (
            "a.mm",
            "%%MatrixMarket matrix array real general\n1 1\n1\n",
            "line 1: the file must start",
        ),
        ("a.ldac", "\n", "is empty"),
        ("a.ldac", "1 0:1\n3 0:1 1:1\n", "line 2 announces 3 words and has 2"),
        ("a.ldac", "1 0:1\n1 rain:1\n", "line 2 is '1 rain:1', not"),
    ],
)
def test_a_mistake_is_named_by_its_line(write, name, content, message, size):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_corpus(write(name, content), partition_size=size)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a\nb\nc", "has 4 words, and vocabulary=.* has 3"),
        ("a\nb\nc\nd\ne", "has 4 words, and vocabulary=.* has 5"),
        ("a\n\nc\nd", "line 2 is blank"),
        ("a\nb\na\nd", "'a' is both word 1 and word 3"),
    ],
)
def test_a_wrong_vocabulary_is_refused(write, words, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write("a.uci", FILES["docword.a.txt"]), vocabulary=write("words.txt", words))


LONG = pd.DataFrame(
    [
        ("z", "sea", 2, 2020),
        ("007", "NA", 1, 2021),
        ("z", "boat", 1, 2020),
        ("a", "sea", 3, 2022),
        ("z", "sea", 1, 2020),
    ],
    columns=["Doc ID", "term", "n", "year"],
)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("size", [None, 40])
def test_a_long_table_is_grouped_in_order_of_first_appearance(write, name, size):
    content = LONG.to_csv(index=False) if name == "a.csv" else LONG.to_parquet(row_group_size=2)
    corpus = read_corpus(write(name, content), keep="year", partition_size=size)
    assert corpus.vocabulary == ["NA", "boat", "sea"]
    assert corpus.documents.compute().toarray().tolist() == [[0, 1, 3], [1, 0, 0], [0, 0, 3]]
    columns = corpus.columns.compute().astype(str)
    assert columns.to_numpy().tolist() == [["z", "2020"], ["007", "2021"], ["a", "2022"]]
    assert tuple(corpus.columns.map_partitions(len).compute()) == corpus.documents.chunks[0]


def test_a_long_table_follows_a_given_vocabulary(write):
    path = write("a.csv", LONG.to_csv(index=False))
    assert dense(path, vocabulary=["sea", "ice"]) == [[3, 0], [0, 0], [3, 0]]


def test_a_long_table_may_number_its_words(write):
    path = write("a.csv", "5,1,2\n5,2,1\n9,2,4\n")
    assert dense(path, format="long") == [[0, 2, 1], [0, 0, 4]]
    assert dense(path, format="long", vocabulary=["one", "two"]) == [[2, 1], [0, 4]]


def test_stray_spaces_in_a_long_table_do_not_count_and_a_row_of_totals_is_refused(write):
    rows = "doc,word,count\na,sea,1\n a ,sea , 2\n"
    assert dense(write("a.csv", rows)) == [[3]]
    with pytest.raises(InputError, match="document 'Total'.*column 'word' is empty"):
        read_corpus(write("b.csv", rows + "Total,,3\n"))


def test_a_point_that_may_mark_thousands_draws_a_warning(write):
    with pytest.warns(UserWarning, match="'sea': 1.500 is read as 1.5; if its point marks"):
        assert dense(write("a.csv", "doc;word;count\na;boat;2\na;sea;1.500\n")) == [[2, 1.5]]


def test_a_wrong_count_in_a_long_table_is_named(write):
    with pytest.raises(InputError, match="document 'a', word 'sea': the count 'many'"):
        read_corpus(write("a.csv", "doc,word,count\na,boat,1\na,sea,many\n"))


def test_workers_build_the_partitions(client, write):
    assert dense(write("a.mm", FILES["a.mm"]), partition_size=16) == MATRIX
    long = write("a.csv", LONG.to_csv(index=False))
    assert dense(long, partition_size=40) == dense(long)


def test_the_kos_blogs_have_their_published_size(corpus_file):
    with pytest.warns(UserWarning, match="6906 words.*6907"):  # This copy has a stray last line.
        corpus = read_corpus(corpus_file("docword.kos.txt.gz"), partition_size="1MB")
    counts = corpus.documents.compute()
    assert (counts.shape, counts.sum(), len(corpus.vocabulary)) == ((3430, 6906), 467_714, 6906)
