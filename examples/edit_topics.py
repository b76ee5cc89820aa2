"""Mend a model without another fit: merge two topics, split one, drop one, and flag outliers."""

from speeches import load_paragraphs

from dask_gpulda import LDA, editing

texts = load_paragraphs()["text"]
lda = LDA(n_components=12, random_state=0).fit(texts)

first, second = editing.hierarchy(lda)[0, :2].astype(int)
print("Closest:", lda.topic_names_[first], "|", lda.topic_names_[second])
lda = editing.merge(lda, [[first, second]])

largest = lda.topic_shares().argmax()
lda = editing.split(lda, largest, texts, into=2)
print("Pieces:", lda.topic_names_[largest], "|", lda.topic_names_[-1])

# The topic of greetings says nothing of policy. Once dropped, it still takes those words.
greetings = lda.transform(["Mr. Speaker, members of Congress, distinguished guests"]).argmax()
print("Dropped:", lda.topic_names_[greetings])
lda = editing.drop(lda, [greetings])

new = [
    "Every child deserves a good school, and every family affordable health care.",
    "Whisk eggs with sugar, fold in sifted flour, pour the batter into a buttered tin and bake.",
]
print(lda.transform(new, top=1, names=True, details=True).round(2).to_string())
