"""From text to findings with intervals: what rose, what parts the parties, and in which words."""

from speeches import load_paragraphs

from dask_gpulda import LDA, inspection

paragraphs = load_paragraphs()
text = paragraphs["text"]
lda = LDA(n_components=10, random_state=0).fit(text)

rise = inspection.trends(lda, text, paragraphs["year"]).iloc[0]
print(f"Rose most: {rise['name']}, by {rise.change:.1%} ({rise.low:.1%} to {rise.high:.1%})")

# The paragraphs of one year's speech are not independent, so each speech is a cluster.
effects = inspection.effects(lda, text, "party", data=paragraphs, cluster="year")
by_party = effects.query("term == 'party[T.Republican]'").sort_values("estimate")
print(by_party[["name", "estimate", "low", "high", "q_value"]].round(3).to_string(index=False))

jobs = int(lda.transform(["jobs, workers, wages and factories"]).argmax())
words = inspection.words_by(lda, text, paragraphs["party"], n_words=5, topics=jobs)
for party, own in words.groupby("group"):
    print(f"{party} words on jobs:", ", ".join(own["word"]))
