"""Moving from gensim: keep your token lists, corpus or model, and take the result back.

gensim                                here
LdaModel(corpus, 8, dictionary)       LDA(8).fit(corpus, vocabulary=dictionary), or .fit(tokens)
alpha=, eta=                          doc_topic_prior=, topic_word_prior= (learned by default)
model.show_topics()                   lda.top_words()
model[bow]                            lda.transform(documents)
model.update(corpus)                  lda.partial_fit(documents)
model.diff(other)                     lda.match(other)
Phrases(tokens)                       LDA(vectorizer=default_vectorizer(phrases=True))
CoherenceModel(coherence="c_v")       lda.coherence(documents, measure="c_v")
"""

from gensim.corpora import Dictionary
from gensim.parsing.preprocessing import STOPWORDS
from gensim.utils import simple_preprocess
from speeches import load_paragraphs

from dask_gpulda import LDA

texts = load_paragraphs()["text"]
tokens = [[word for word in simple_preprocess(text) if word not in STOPWORDS] for text in texts]
dictionary = Dictionary(tokens)
corpus = [dictionary.doc2bow(words) for words in tokens]

print("From token lists:", *LDA(n_components=8, random_state=0).fit(tokens).top_words(6)[0])

lda = LDA(n_components=8, random_state=0).fit(corpus, vocabulary=dictionary)
print("From a bag of words:", *lda.top_words(6)[0])

theirs = lda.to_gensim()
print("In gensim:", *(word for word, _ in theirs.show_topic(0, topn=6)))
print("From a gensim model:", *LDA.from_gensim(theirs).top_words(6)[0])
