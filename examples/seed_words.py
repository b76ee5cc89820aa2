"""Get topics of your choosing, under your names, with a few seed words each."""

from speeches import load_paragraphs

from dask_gpulda import LDA

seeds = {"Energy": ["energy", "oil", "solar"], "Border": ["border", "immigration"]}
lda = LDA(n_components=12, seed_words=seeds, random_state=0).fit(load_paragraphs()["text"])
for topic in range(len(seeds)):
    print(topic, lda.topic_names_[topic], *lda.top_words(8)[topic])
