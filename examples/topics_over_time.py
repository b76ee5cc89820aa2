"""From text to named topics by year, with the paragraph that is most typical of one."""

from speeches import load_paragraphs

from dask_gpulda import LDA

paragraphs = load_paragraphs()
lda = LDA(n_components=10, random_state=0).fit(paragraphs["text"])
schools = int(lda.transform(["schools, teachers, students and college"]).argmax())
lda.set_topic_names({schools: "Education"})

by_year = lda.shares_by(paragraphs["text"], paragraphs["year"], names=True)
print(by_year[["documents", "Education"]].round(2))

typical = lda.typical_documents(paragraphs["text"], n=1, quote=True).set_index("name")
print("Most typical:", typical.loc["Education", "text"])
