"""Train and transform on a Dask cluster. With a client, the same calls run on its workers.

python examples/cpu_cluster.py [tcp://scheduler:8786]     # without an address, it starts one here
"""

import sys

import dask.dataframe as dd
from distributed import Client
from speeches import load_paragraphs

from dask_gpulda import LDA

if __name__ == "__main__":
    paragraphs = dd.from_pandas(load_paragraphs(), npartitions=4)
    with Client(sys.argv[1]) if sys.argv[1:] else Client(n_workers=2, dashboard_address=None):
        lda = LDA(n_components=6, max_iter=200, device="cpu", random_state=0)
        shares = lda.fit_transform(paragraphs["text"])
        by_party = shares.groupby(paragraphs["party"]).mean().compute()
    by_party.columns = [" ".join(words) for words in lda.top_words(3)]
    print(by_party.T.round(2))
