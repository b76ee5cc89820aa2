"""Moving from gensim: keep your token lists or your saved corpus, and take the model back.

gensim                                here
LdaModel(corpus, num_topics=8)        LDA(n_components=8).fit(tokens or counts)
alpha=, eta=                          doc_topic_prior=, topic_word_prior= (learned by default)
model.show_topics()                   lda.top_words()
model[bow]                            lda.transform(documents)
model.update(corpus)                  lda.partial_fit(documents)
CoherenceModel(coherence="u_mass")    lda.coherence(documents, measure="u_mass")
"""

import tempfile

from gensim.corpora import Dictionary, MmCorpus
from gensim.parsing.preprocessing import STOPWORDS
from gensim.utils import simple_preprocess
from speeches import load_paragraphs

from dask_gpulda import LDA, read_corpus

texts = load_paragraphs()["text"]
tokens = [[word for word in simple_preprocess(text) if word not in STOPWORDS] for text in texts]
dictionary = Dictionary(tokens)

print("From token lists:", *LDA(n_components=8, random_state=0).fit(tokens).top_words(6)[0])

with tempfile.TemporaryDirectory() as folder:
    MmCorpus.serialize(f"{folder}/corpus.mm", [dictionary.doc2bow(words) for words in tokens])
    corpus = read_corpus(f"{folder}/corpus.mm", vocabulary=dictionary.token2id)
    lda = LDA(n_components=8, random_state=0).fit(corpus)
print("From a saved corpus:", *lda.top_words(6)[0])
print("Back in gensim:", *(word for word, _ in lda.to_gensim().show_topic(0, topn=6)))
