"""From a file as published to sensible topics, with no option but the number of topics."""

from statistics import median

import pytest
from sklearn.metrics import adjusted_mutual_info_score

from dask_gpulda import LDA, read_corpus

# Model-labelled pairs of words that belong to one subject of the corpus, and its commonest words.
CORPORA = {
    "zh_xquad.parquet": (
        48,
        ["学校 教育", "细胞 免疫", "广播 电视", "议会 欧盟", "蒙古 帝国", "气候 气温", "建筑 设计"],
        "的 了 是 在 一个 他们",
    ),
    "ja_jsquad.parquet": (
        20,
        [
            "梅雨 前線",
            "選挙 候補",
            "建築 設計",
            "落語 真打",
            "水素 炭素",
            "共産 主義",
            "google 検索",
        ],
        "の は に を する こと",
    ),
    "de_10kgnad.csv.gz": (
        12,
        [
            "spö övp",
            "spiel trainer",
            "apple google",
            "prozent euro",
            "flüchtlinge grenze",
            "forscher studie",
        ],
        "der die und das nicht für",
    ),
}


@pytest.mark.parametrize("name", CORPORA)
def test_words_of_one_subject_share_a_topic(corpus_file, name, device):
    n_topics, pairs, common = CORPORA[name]
    corpus = read_corpus(corpus_file(name), keep=["column_1"] if name.endswith(".gz") else [])
    n_found = []
    # A corpus of a few hundred passages gives other topics under each seed.
    for seed in range(1 if name.startswith("de") else 5):
        lda = LDA(n_components=n_topics, device=device, random_state=seed).fit(corpus)
        topics = [set(words) for words in lda.top_words(15)]
        n_found.append(sum(any(set(pair.split()) <= one for one in topics) for pair in pairs))
        assert not set(common.split()) & set.union(*topics)
    assert median(n_found) >= len(pairs) - 2, n_found
    top_topics = lda.transform(corpus, top=1).compute()["top_topic_1"]
    if name.startswith("de"):
        assert adjusted_mutual_info_score(corpus.columns["column_1"].compute(), top_topics) > 0.4
    if name.startswith("zh"):  # XQuAD is five passages from each of 48 articles.
        assert adjusted_mutual_info_score([row // 5 for row in range(240)], top_topics) > 0.5
