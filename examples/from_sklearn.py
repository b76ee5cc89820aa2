"""Moving from scikit-learn's `LatentDirichletAllocation`: change the import, or bring the model.

What differs: a pass of `max_iter` becomes many cheap Gibbs sweeps; a warning names the parameters
that only tune variational Bayes; priors that are not given are learned; and `perplexity` scores
hidden tokens, so the two libraries' figures do not compare.
"""

from sklearn import decomposition
from sklearn.feature_extraction.text import CountVectorizer
from speeches import load_paragraphs

import dask_gpulda

vectorizer = CountVectorizer(stop_words="english", min_df=5)
counts = vectorizer.fit_transform(load_paragraphs()["text"])
words = vectorizer.get_feature_names_out()

models = {}
for library in (decomposition, dask_gpulda):
    models[library] = model = library.LatentDirichletAllocation(
        n_components=8, max_iter=2, learning_method="online", learning_offset=50.0, random_state=0
    )
    print(library.__name__, "gives shares of shape", model.fit_transform(counts).shape)
    for weights in model.components_:
        print("  ", *words[weights.argsort()[::-1][:6]])

brought = dask_gpulda.LDA.from_sklearn(models[decomposition], vectorizer)
print("scikit-learn's first topic, brought here:", *brought.top_words(6)[0])
