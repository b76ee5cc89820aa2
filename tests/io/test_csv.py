import csv
import gzip

import pandas as pd
import pytest

from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus
from tests.io.samples import IDS, ROWS, TEXTS, as_csv, kept, texts

CLEAN = as_csv()
BODY = as_csv(ROWS[1:])
SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": as_csv(lineterminator="\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "semicolons": as_csv(delimiter=";").encode(),
    "tabs": as_csv(delimiter="\t").encode(),
    "pipes": as_csv(delimiter="|").encode(),
    "hive's separator": as_csv(delimiter="\x01").encode(),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL).encode(),
    "single quotes": as_csv(quotechar="'", quoting=csv.QUOTE_ALL).encode(),
    "spark's backslash": as_csv(escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL).encode(),
    "space after the comma": as_csv(delimiter="¦", quoting=1).replace("¦", ", ").encode(),
    "title": f"Harbour report\n\n{CLEAN}".encode(),
    "padded title": f"Harbour report,\n,\n{CLEAN}".encode(),
    "title with another mark": f"Rainfall 1,5 mm\n\n{as_csv(delimiter=';')}".encode(),
    "title with quotes": f'"Harbour" report\n{CLEAN}'.encode(),
    "comments": f"# Exported on 1 May, at noon\n# By the harbour office\n\n{CLEAN}".encode(),
    "excel's sep line": ("sep=;\r\n" + as_csv(delimiter=";")).encode(),
    "blank rows": CLEAN.replace("\n008", "\n\n  \n,\n008").encode() + b",\n\n",
    "no last line end": CLEAN.rstrip().encode(),
    "other spelling": f" Doc ID ,TEXT \n{BODY}".encode(),
    "trailing delimiter": as_csv([[*row, ""] for row in ROWS]).encode(),
    "the same below the header": as_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]).encode(),
    "gzip under a plain name": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(write, way, size):
    corpus = read_corpus(write("a.csv", SAVED_AS[way]), keep="doc_id", partition_size=size)
    assert corpus.documents.compute().tolist() == TEXTS
    assert corpus.columns.compute()["doc_id"].tolist() == IDS


def test_excel_for_the_mac_ends_rows_with_cr_and_lines_of_a_field_with_lf(write, size):
    rows = [["id", "text"], *([n, "one\ntwo\nthree"] for n in range(30))]
    path = write("a.csv", as_csv(rows, lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC))
    assert texts(path, partition_size=size) == 30 * ["one\ntwo\nthree"]


def test_windows_1252_is_read_with_a_warning(write, size):
    with pytest.warns(UserWarning, match="Windows-1252.*--encoding"):
        assert texts(write("a.csv", CLEAN, "cp1252"), partition_size=size) == TEXTS


def test_windows_1252_may_first_show_far_into_the_file(write):
    path = write("a.csv", "id,text\n" + "1,plain words only\n" * 50_000 + "2,a café\n", "cp1252")
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert texts(path, partition_size="2MB")[-1] == "a café"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Сегодня в гавани идёт дождь"),
        ("shift_jis", "港では雨が降っています"),
        ("gb18030", "港口今天下雨了"),
    ],
)
def test_another_encoding_is_asked_for_and_never_guessed(write, encoding, text, size):
    path = write("a.csv", f"id,text\n1,plain\n2,{text}\n", encoding)
    with pytest.raises(InputError, match=r"a\.csv, line 3.*encoding=.*--encoding"):
        texts(path, partition_size=size)
    assert texts(path, encoding=encoding, partition_size=size) == ["plain", text]


def test_damaged_utf_8_is_not_taken_for_windows_1252(write):
    path = write("a.csv", CLEAN.encode() + b"099,broken \xff byte\n")
    with pytest.raises(InputError, match="line 10: byte 0xff"):
        texts(path)


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_file_in_two_encodings_is_refused_however_it_is_cut(write, encodings, size):
    first, last = (b"1,un caf" + "é crème\n".encode(encoding) for encoding in encodings)
    with pytest.raises(InputError, match="byte 0xe9 is not valid UTF-8"):
        texts(write("a.csv", b"id,text\n" + first + 50 * b"2,plain\n" + last), partition_size=size)


def test_long_quoted_texts_are_cut_between_rows(write):
    posts = [
        f"{n} " + "a line, of a book\n" * 9000 * (n % 5) + 'the end, "' * (n % 2) for n in range(12)
    ]
    path = write("a.csv", as_csv([["id", "text"], *enumerate(posts)]))
    assert texts(path, partition_size="700kB") == posts


def test_without_a_header_no_row_is_lost(write, size):
    path = write("a.csv", BODY)
    assert texts(path, partition_size=size) == TEXTS
    assert texts(path, text_column="column_2") == TEXTS
    assert kept(path, "column_1") == IDS


@pytest.mark.parametrize(
    "header", ["nummer,antwort", "0,1", ",0", "Number,What did you think of the harbour?"]
)
def test_a_header_needs_no_usual_name(write, header):
    assert texts(write("a.csv", f"{header}\n{BODY}")) == TEXTS


def test_a_label_that_is_also_a_column_name_is_no_header(write):
    rows = [["review", TEXTS[0]], ["news", TEXTS[1]], ["review", TEXTS[5]]]
    assert texts(write("a.csv", as_csv(rows))) == [row[1] for row in rows]


def test_a_header_that_only_its_shortness_shows_is_reported(write):
    path = write("a.csv", "Thanks\n" + 2 * f"{TEXTS[5]}\n")
    with pytest.warns(UserWarning, match="line 1 is taken to name the columns.*--no-header"):
        assert len(texts(path)) == 2
    assert len(texts(path, header=False)) == 3


def test_the_first_file_settles_the_header_of_later_ones(write, tmp_path):
    write("bare/1.csv", f"a,{TEXTS[5]}\nb,{TEXTS[6]}\n")
    write("bare/2.csv", f"c,Thanks\nd,{TEXTS[6]}\n")
    assert texts(tmp_path / "bare") == [TEXTS[5], TEXTS[6], "Thanks", TEXTS[6]]


def test_a_repeated_name_is_numbered(write):
    assert texts(write("a.csv", "text,text\none,two\n"), text_column="text.1") == ["two"]


@pytest.mark.parametrize("header", ["text\n", ""])
def test_one_column_may_hold_bare_commas(write, header):
    lines = [
        "First the rain came, then the wind.",
        "A calm day by the sea.",
        "Red, white, and blue flags",
    ]
    assert texts(write("a.csv", header + "\n".join(lines))) == lines


@pytest.mark.parametrize("header", [[], [["text"]]])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL], ids=["pandas", "r"])
def test_one_column_keeps_its_quoted_commas_and_line_breaks(write, header, quoting, size):
    rows = header + [[text] for text in TEXTS]
    assert texts(write("a.csv", as_csv(rows, quoting=quoting)), partition_size=size) == TEXTS


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("'it''s late; very'", "it's late; very"),
        ('"a \\"late\\" boat; very"', 'a "late" boat; very'),
        ('"Late" boats sail on', '"Late" boats sail on'),
    ],
    ids=["single", "spark", "none"],
)
def test_the_quoting_may_first_show_far_below_the_header(write, field, text):
    path = write("a.csv", "id;text\n" + 2000 * f'1;{TEXTS[5]} 5" tall\n' + f"2;{field}\n")
    assert texts(path)[-1] == text


def test_commas_that_line_up_by_chance_are_no_delimiter(write):
    lines = ["First the rain, then wind, then sun", "A calm day, a blue sea, a sail"]
    assert texts(write("a.csv", f"1;{lines[0]}\n2;{lines[1]}\n")) == lines


def test_one_column_may_be_in_single_quotes(write):
    assert texts(write("a.csv", "text\n" + 3 * "'it''s\nlate\nnow'\n")) == 3 * ["it's\nlate\nnow"]


def test_a_line_in_apostrophes_within_a_quoted_text_is_only_text(write):
    posts = 3 * ["She wrote:\n'see you soon'\nand left the harbour"]
    assert texts(write("a.csv", pd.DataFrame({"text": posts}).to_csv(index=False))) == posts


def test_a_space_after_each_pipe_does_not_make_a_decimal_comma_the_delimiter(write):
    path = write("a.csv", f"1| {TEXTS[5]}| 1,50\n2| {TEXTS[6]}| 2\n")
    assert texts(path) == TEXTS[5:]


def test_an_empty_text_keeps_its_row(write):
    assert texts(write("a.csv", "id,text\n1,\n2,some words\n")) == ["", "some words"]
    assert texts(write("b.csv", 'text\n""\n \n" "\nsome words\n')) == ["", " ", "some words"]
    assert texts(write("c.csv", f"1,\n2,{TEXTS[5]}\n")) == ["", TEXTS[5]]


def test_quotes_in_unquoted_tsv_are_text(write):
    lines = ['"Premium" fares rise again', 'a 5" nail', '"Never closed, it seems']
    path = write("a.tsv", "id\ttext\n" + "".join(f"1\t{line}\n" for line in lines))
    assert texts(path) == lines


def test_quotes_that_might_swallow_rows_are_asked_about(write):
    path = write("a.tsv", 'id\ttext\n1\t"an opening\n2\tthe middle\n3\tthe end"\n')
    with pytest.raises(InputError, match="line 2.*--quote"):
        texts(path)
    assert len(texts(path, quote="none")) == 3
    assert len(texts(path, quote='"')) == 1


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("020,one, too many\n", r"line 10 has 3 fields where the table has 2.*--delimiter"),
        ("the rest of a text\n", r"line 10 has 1 field where"),
        ('020,"cut short, in the mid', r"line 10: a quote is never closed.*--quote"),
        ('020,"Premium" fares, they say\n', r"line 10: a quoted field has more text"),
    ],
)
def test_a_damaged_row_is_named_by_its_line(write, tail, message, size):
    with pytest.raises(InputError, match=rf"a\.csv, {message}"):
        texts(write("a.csv", CLEAN + tail), partition_size=size)


def test_a_doubtful_first_row_is_asked_about(write):
    path = write("a.csv", "red,apple pie\ngreen,pear tart\nblue,plum cake\n")
    with pytest.raises(InputError, match="line 1 may name the columns.*--no-header"):
        texts(path)
    assert len(texts(path, header=False)) == 3
    assert len(texts(path, header=True)) == 2


def test_a_row_above_a_table_without_a_header_is_not_dropped_unasked(write):
    path = write("a.csv", f"Harbour report\n{BODY}")
    with pytest.raises(InputError, match="line 1.*--skip-rows"):
        texts(path)
    assert texts(path, skip_rows=1) == TEXTS


def test_rows_of_data_above_what_may_be_a_header_are_not_dropped_unasked(write):
    path = write("a.csv", f"1,{TEXTS[5]}\n2,Comment\n3,{TEXTS[6]}\n")
    with pytest.raises(InputError, match="line 2 looks like the header.*--skip-rows"):
        texts(path)
    assert texts(path, header=False) == [TEXTS[5], "Comment", TEXTS[6]]


@pytest.mark.parametrize("above", ["Made,today\nBy,me\n\n", "# Made in May, by me\n"])
def test_a_title_as_wide_as_the_table_is_no_document(write, above):
    assert texts(write("a.csv", f"{above}nummer,antwort\n{BODY}")) == TEXTS


def test_comments_above_a_lone_column_are_no_header(write):
    path = write("a.csv", "# Made: May\n# By: me\n" + as_csv([row[1:] for row in ROWS]))
    assert texts(path) == TEXTS


def test_a_missing_number_does_not_make_the_first_row_a_header(write):
    assert texts(write("a.csv", f"NA,{TEXTS[5]}\n{BODY}")) == [TEXTS[5], *TEXTS]


def test_a_mark_within_a_quoted_first_field_is_no_delimiter(write):
    rows = [[f"https://example.org/?a={n};b", text] for n, text in enumerate(TEXTS[5:])]
    assert texts(write("a.csv", as_csv(rows, quoting=csv.QUOTE_ALL))) == TEXTS[5:]


def test_a_title_above_a_lone_column_is_no_document(write):
    path = write("a.csv", "Harbour report for May\n\nFeedback\n" + 3 * f"{TEXTS[5]}\n")
    with pytest.warns(UserWarning, match="line 3 is taken to name the columns"):
        assert texts(path) == 3 * [TEXTS[5]]


def test_the_text_column_is_chosen_only_when_it_is_obvious(write):
    headline = [["id", "headline", "story"], *([1, "Rain at sea", 3 * TEXTS[0]] for _ in range(3))]
    assert read_corpus(write("a.csv", as_csv(headline))).text_column == "story"
    rivals = write("b.csv", as_csv([["id", "question", "answer"], [1, TEXTS[0], TEXTS[1]]]))
    with pytest.raises(InputError, match="'id', 'question', 'answer' with text_column="):
        read_corpus(rivals)
    assert texts(rivals, text_column="Answer") == [TEXTS[1]]
    with pytest.raises(InputError, match="no single column"):
        read_corpus(write("c.csv", "id,source\n1,wire\n2,blog\n"))


def test_a_wrong_name_lists_the_columns(write):
    with pytest.raises(InputError, match="no column 'body', only 'doc_id', 'text'.*--text-column"):
        read_corpus(write("a.csv", CLEAN), text_column="body")
    with pytest.raises(InputError, match="no column 'year'.*--keep"):
        read_corpus(write("a.csv", CLEAN), keep=["year"])


def test_each_file_has_its_own_dialect_and_order(write, tmp_path):
    write("1.csv", CLEAN)
    write("2.csv", as_csv([row[::-1] for row in ROWS], delimiter=";"), "utf-16")
    write("3.csv", "")
    write("4.csv", "doc_id,text\n")
    assert texts(tmp_path) == 2 * TEXTS
    assert kept(tmp_path, "doc_id") == 2 * IDS


def test_documents_may_be_longer_than_the_sample(write):
    rows = [["id", "text"], *([n, f'line {n}, "quoted"\n' * 60_000] for n in range(3))]
    assert texts(write("a.csv", as_csv(rows)), partition_size="1MB") == [r[1] for r in rows[1:]]


@pytest.mark.parametrize(
    "wrong",
    [
        {"header": 0},
        {"delimiter": "::"},
        {"encoding": "klingon"},
        {"skip_rows": -1},
        {"format": "xls"},
        {"partition_size": "big"},
    ],
)
def test_a_wrong_option_is_named(write, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        read_corpus(write("a.csv", CLEAN), **wrong)


@pytest.mark.parametrize("size", [None, "500kB"])
def test_the_german_news_as_published_need_no_option(corpus_file, size):
    path = corpus_file("de_10kgnad.csv.gz")
    expected = pd.read_csv(path, sep=";", quotechar="'", header=None)
    assert texts(path, partition_size=size) == expected[1].tolist()
    assert kept(path, "column_1") == expected[0].tolist()
