"""One HTML page for exploring the topics, with typical documents and shares by party and year."""

from speeches import load_paragraphs

from dask_gpulda import LDA

paragraphs = load_paragraphs()
lda = LDA(n_components=10, random_state=0).fit(paragraphs["text"])
lda.report("topics.html", paragraphs["text"], groups=paragraphs["party"], dates=paragraphs["year"])
print("Open topics.html in a browser")
