"""Train and summarise on a Dask cluster. With a client, the same calls run on its workers.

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
        lda.fit(paragraphs["text"])
        by_party = lda.shares_by(paragraphs["text"], paragraphs["party"], names=True)
    print(by_party.T.round(2))
