"""Your own tokenizer, as from spaCy or jieba. A saved model holds its name, and `load` takes it."""

import re
import tempfile

from speeches import load_paragraphs

from dask_gpulda import LDA, CountVectorizer


def with_phrases(text: str) -> list[str]:
    """Words, with a few set phrases kept whole."""
    return re.findall(r"health care|social security|middle class|[a-z]{4,}", text)


vectorizer = CountVectorizer(tokenizer=with_phrases, stop_words="english", min_df=5)
lda = LDA(n_components=10, vectorizer=vectorizer, random_state=0).fit(load_paragraphs()["text"])
with tempfile.TemporaryDirectory() as folder:
    lda.save(f"{folder}/model")
    lda = LDA.load(f"{folder}/model", tokenizer=with_phrases)

print("Phrases:", ", ".join(word for word in lda.vocabulary_ if " " in word))
topic = lda.transform(["What does health care cost?"]).argmax()
print("A new text's topic:", ", ".join(lda.top_words(8)[topic]))
