"""Reading corpora, and writing shares."""

import pandas as pd
import pyarrow.parquet as pq

from dask_gpulda import read_corpus, write_shares
from tests.matrix.table import COUNTS, WORDS, row


@row
def chosen_joined_and_split_rows_to_a_file(s):
    options = {"filters": [("score", ">", -1)], "split": 7, "keep": ["id"]}
    corpus, out = s.corpus(text_column=["subject", "text"], **options), s.folder / "o.parquet"
    shares = s.model.transform(corpus, names=True)
    writing = {"model": s.model, "overwrite": True, "storage_options": {}}
    n_rows = write_shares(shares, out, columns=corpus.columns, **writing)
    assert b"dask_gpulda.model" in pq.read_schema(out).metadata
    return n_rows, pd.read_parquet(out), s.lda().fit(corpus)


@row
def files_as_they_are_saved(s):
    def as_csv(part, path):
        table = part.to_csv(sep=";", index=False, escapechar="\\", doublequote=False, quoting=1)
        names, _, rows = table.partition("\n")
        path.write_text(f"Title\n{names}\n{names.upper()}\n{rows}", "utf-16")

    dialect = {
        "encoding": "utf-16",
        "delimiter": ";",
        "quote": '"',
        "escape": "\\",
        "format": "csv",
    }
    header = {"header": True, "header_rows": 2, "skip_rows": 1}
    size = {"partition_size": 3000 if s.several else None}
    corpora = [
        read_corpus(s.files("csv", as_csv), **dialect, **header, **size, storage_options={}),
        read_corpus(s.files("xlsx", lambda part, path: part.to_excel(path)), sheet=0, **size),
        read_corpus(s.files("feather", lambda part, path: part.to_feather(path)), exclude=["x"]),
    ]
    return [s.model.transform(corpus, top=1) for corpus in corpora]


@row
def counts_from_a_file(s):
    lines = [" ".join([str(r.nnz), *map("{}:{}".format, r.indices, r.data)]) for r in COUNTS]
    (path := s.folder / "a.ldac").write_text("\n".join(lines))
    corpus = read_corpus(path, vocabulary=list(WORDS), partition_size=900 if s.several else None)
    write_shares(s.model.transform(corpus), s.folder / "o.csv")
    return pd.read_csv(s.folder / "o.csv")
