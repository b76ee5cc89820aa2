import gzip
import random

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.base.devices import to_host
from dask_gpulda.text import default_vectorizer

#: Each has something that cuDF's or Arrow's own case tables or patterns get wrong, or could.
AWKWARD = [
    "The quick brown fox; the LAZY dog, the end. It's 3.14 or 42_000, a b c",
    "",
    "Größe STRASSE Straße ẞ naïve café cafe\u0301 “quoted” it’s well—known co\u00adoperate",
    "ΟΔΟΣ ΟΔΟΣ.Α Α.Σ Α'Σ σοφός İstanbul ISPARTA ǅungla J\u030cab",
    "𠮷野家 𝐁𝐨𝐥𝐝 𝚺𝚺 𐐀𐐁𐐂 😀smile😀 ❤️love x=\u0338yy",
    "北京是中国的首都，iPhone手机2020年。猫 人々 ⼈口 中\u00ad国 ㈱東京",
    "ｺﾝﾋﾟｭｰﾀとコンピュータは東京で売っている。か\u3099き",
    "हिन्दी भाषा क़िला தமிழ் ภาษาไทยเป็นน้ำ مَرْحَبًا",
    "tab\tnew\nline\r\nnul\x00byte\x1cfs\x7fdel\x85nel\u00a0nbsp\u3000wide ﬁne ½ x² ™",
    "the dog and the fox " * 40,
    "   ",
]
UNPRUNED = {"stop_words": None, "min_df": 1, "max_df": 1.0, "max_features": None}
BULK_PATTERNS = [
    r"(?u)\b\w+\b",
    r"\b[a-zA-Z]{3,}\b",
    r"[^\W\d_]+",
    r"\w+(?:['’-]\w+)*",
    r"\S+",
    r"\d+\.\d+|[]a-f[]{2}",
    r"\b(\w)\w*",
]
PLANTED = ["interest rate", "bank of england", "new york stock exchange", "state of the art"]


def stories():
    """Filler, with phrases in it, and with pairs that punctuation or a document's end divides."""
    rng = random.Random(0)

    def filler():
        return " ".join(f"w{rng.randrange(400)} {rng.choice(['', 'the', 'of'])}" for _ in range(8))

    planted = [*PLANTED, "salt, pepper", "route 66 diner", "北京大学"]
    return [f"hello {filler()} {planted[i % 7].title()} {filler()} bye" for i in range(210)]


def dense(counts):
    counts = counts.compute() if hasattr(counts, "compute") else counts
    return to_host(counts).toarray()


def bags(vectorizer, counts):
    """Each row as a dictionary from word to count."""
    words = vectorizer.get_feature_names_out()
    return [{words[i]: row[i] for i in np.flatnonzero(row)} for row in dense(counts)]


def words_of(vectorizer, texts):
    return vectorizer.set_params(device="cpu").fit(texts).get_feature_names_out().tolist()


def terms_in(texts, device, **options):
    """Each text's counts by word, under the default rules and with no pruning."""
    vectorizer = default_vectorizer(**{**UNPRUNED, **options}, device=device)
    return bags(vectorizer, vectorizer.fit_transform(texts))


def assert_counts_like(reference, vectorizer, texts):
    expected, counts = reference.fit_transform(texts), to_host(vectorizer.fit_transform(texts))
    assert vectorizer.vocabulary_ == reference.vocabulary_
    assert counts.shape == expected.shape and (counts != expected).nnz == 0
    rebuilt = type(counts)((counts.data, counts.indices, counts.indptr), counts.shape)
    assert rebuilt.has_canonical_format


def in_plain_python(vectorizer):
    """scikit-learn's vectorizer, applying our rules to one whole document at a time."""
    return Reference(analyzer=vectorizer.build_analyzer())


def read_texts(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)["text"].tolist()
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [line.partition(";")[2] for line in lines]
