"""Train on all the GPUs of this machine, from Parquet read by cuDF. Needs the cu12 or cu13 extra.

python examples/gpu_cluster.py news.parquet     # with a column named text
"""

import sys

import dask_cudf
from dask_cuda import LocalCUDACluster
from distributed import Client

from dask_gpulda import LDA

if __name__ == "__main__":
    # Importing cuDF hands CuPy's allocations to RMM, which is slow without a pool.
    cluster = LocalCUDACluster(rmm_async=True, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        texts = dask_cudf.read_parquet(sys.argv[1], columns=["text"])["text"]
        lda = LDA(n_components=20, device="cuda", random_state=0).fit(texts)
        print(lda.transform(texts, top=2).head())
    print(f"{lda.n_tokens_:,} tokens on {lda.device_}")
    for topic, name in enumerate(lda.topic_names_):
        print(topic, name)
