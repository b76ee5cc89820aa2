"""Topic shares as features in a scikit-learn `Pipeline`, tuned by `GridSearchCV`."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from speeches import load_paragraphs

from dask_gpulda import LDA

paragraphs = load_paragraphs()
pipeline = make_pipeline(LDA(max_iter=100, random_state=0), LogisticRegression())
search = GridSearchCV(
    pipeline,
    {"lda__n_components": [5, 20]},
    scoring="roc_auc",
    cv=StratifiedKFold(2, shuffle=True, random_state=0),
    error_score="raise",
).fit(paragraphs["text"], paragraphs["party"])
print(f"The speaker's party from topics: AUC {search.best_score_:.2f} with {search.best_params_}")
