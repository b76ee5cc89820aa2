"""From text to topics, and from a new text to its shares. A GPU is used if there is one."""

from speeches import load_paragraphs

from dask_gpulda import LDA

lda = LDA(n_components=20, random_state=0).fit(load_paragraphs()["text"])
topics = lda.top_words(6)
for topic, words in enumerate(topics):
    print(topic, *words or ["(empty)"])

shares = lda.transform(["Every child deserves a good school and a way to pay for college."])[0]
print(f"{shares.max():.0%} of the new text is about:", *topics[shares.argmax()])
