"""Give topics of your choosing fixed numbers, with a few seed words each."""

from speeches import load_paragraphs

from dask_gpulda import LDA

seeds = {0: ["energy", "oil", "solar"], 1: ["border", "immigration"]}
lda = LDA(n_components=12, seed_words=seeds, random_state=0).fit(load_paragraphs()["text"])
for topic in seeds:
    print(topic, *lda.top_words(8)[topic])
