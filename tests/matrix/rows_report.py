"""The report, and the questions about groups and single documents."""

from tests.matrix.table import DOCUMENTS, row


@row
def report_of_groups_and_dates(s):
    corpus = s.corpus(keep=["subject", "day", "author"])
    columns = {"groups": "subject", "dates": "day", "cluster": "day", "date_format": "%Y-%m-%d"}
    path = s.folder / "report.html"
    return s.model.report(path, corpus, **columns, spelling="command", storage_options={})


@row
def shares_by_dates_and_tags(s):
    frame = s.frame
    tags = "['" + frame["subject"] + "', '" + frame["author"] + "']"
    columns = frame[["day"]].assign(tags=tags)
    return [
        s.model.shares_by(frame["text"], columns, period="quarter", names=True),
        s.model.shares_by(frame["text"], frame["day"], date_format="%Y-%m-%d"),
        s.model.shares_by(frame["text"], (frame["id"] + 45_200), period="week"),
    ]


@row
def typical_and_similar_documents(s):
    return [
        s.model.typical_documents(s.text, n=2, quote=True),
        s.model.similar_documents(DOCUMENTS["text"][0], s.text, n=2, quote=True),
    ]
