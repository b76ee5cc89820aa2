"""Train and transform on a Dask cluster. With a client, the same calls run on its workers."""

import dask.dataframe as dd
from distributed import Client, LocalCluster
from speeches import load_paragraphs

from dask_gpulda import LDA

if __name__ == "__main__":
    paragraphs = dd.from_pandas(load_paragraphs(), npartitions=4)
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
        lda = LDA(n_components=6, max_iter=100, device="cpu", random_state=0)
        shares = lda.fit_transform(paragraphs["text"])
        by_party = shares.groupby(paragraphs["party"]).mean().compute()
    by_party.columns = [" ".join(words) for words in lda.top_words(3)]
    print(by_party.T.round(2))
