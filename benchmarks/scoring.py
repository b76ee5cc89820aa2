"""What a web service waits for: the import, the first text, and then each text on the CPU.

python -m benchmarks.scoring
"""

import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.corpora import newsgroups
from benchmarks.timing import header, row
from dask_gpulda import LDA

STARTS = {
    "import scikit-learn's base class": "import sklearn.base",
    "import LDA": "from dask_gpulda import LDA",
    "import, load and score one text": (
        "from dask_gpulda import LDA; LDA.load(FOLDER).transform(['The shuttle is in orbit'])"
    ),
}


def seconds_to_start(code, folder):
    """In a new process, the least of three runs."""
    script = (
        f"import time; FOLDER = {folder!r}; began = time.perf_counter()\n"
        f"{code}\n"
        "print(time.perf_counter() - began)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def median_microseconds(score, texts):
    score(texts[0])
    seconds = []
    for text in texts:
        began = time.process_time()
        score(text)
        seconds.append(time.process_time() - began)
    return statistics.median(seconds) * 1e6


def one_text(lda, texts):
    """Beside gensim with the same topics, its own tokeniser and its default settings."""
    from gensim.utils import simple_preprocess

    theirs = lda.to_gensim()

    def by_gensim(text):
        return theirs[theirs.id2word.doc2bow(simple_preprocess(text))]

    header("one text, median", "ours, CPU µs", "gensim, CPU µs", "ratio")
    for name, some in (("a post", texts), ("its first 100 characters", [t[:100] for t in texts])):
        ours = median_microseconds(lambda text: lda.transform([text]), some)
        gensims = median_microseconds(by_gensim, some)
        row(name, f"{ours:.0f}", f"{gensims:.0f}", f"{ours / gensims:.2f}")


def main():
    texts = newsgroups()["text"].sample(frac=1, random_state=0).tolist()
    lda = LDA(128, max_iter=200, random_state=0).fit(texts[500:]).set_params(device="cpu")
    header("in a new process", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        lda.save(folder)
        for name, code in STARTS.items():
            row(name, f"{seconds_to_start(code, folder):.2f}")
    one_text(lda, texts[:500])


if __name__ == "__main__":
    main()
