"""One HTML page for exploring the topics, with each topic's typical documents."""

from speeches import load_paragraphs

from dask_gpulda import LDA

texts = load_paragraphs()["text"]
LDA(n_components=10, random_state=0).fit(texts).report("topics.html", texts)
print("Open topics.html in a browser")
