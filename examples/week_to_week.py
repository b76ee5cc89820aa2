"""Keep a model as the corpus moves on: see what is new, retrain, and check that numbers hold."""

from speeches import load_paragraphs

from dask_gpulda import LDA

paragraphs = load_paragraphs()
earlier, later = (paragraphs.query(years)["text"] for years in ("year < 2021", "year >= 2021"))
old = LDA(n_components=10, random_state=0).fit(earlier)

drift = old.drift(later)
print(f"{drift.unknown_share:.0%} of the later tokens are unknown:", *drift.unknown_words[:8])
print(*drift.alarms, sep="\n")

new = LDA(n_components=10, random_state=0).fit(paragraphs["text"], start_from=old)
pairs = new.match(old)
print(pairs.round(2).to_string(index=False))
print((pairs["topic"] == pairs["other_topic"]).sum(), "of 10 topics kept their numbers")
