"""Moving from scikit-learn's `LatentDirichletAllocation`: the same code runs either estimator.

What differs: `max_iter` counts Gibbs sweeps, which are cheap, so there are hundreds; priors that
are not given are learned; and `perplexity` scores hidden tokens, so the two do not compare.
"""

from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from speeches import load_paragraphs

from dask_gpulda import LDA

vectorizer = CountVectorizer(stop_words="english", min_df=5)
counts = vectorizer.fit_transform(load_paragraphs()["text"])
words = vectorizer.get_feature_names_out()

before = LatentDirichletAllocation(n_components=8, max_iter=2, random_state=0)
after = LDA(n_components=8, random_state=0)
for model in (before, after):
    shares = model.fit_transform(counts)
    print(type(model).__name__, "gives shares of shape", shares.shape)
    for weights in model.components_:
        print("  ", *words[weights.argsort()[::-1][:6]])
