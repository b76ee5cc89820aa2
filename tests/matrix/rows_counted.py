"""What a model has counted."""

import pytest

from dask_gpulda.errors import InputError
from tests.matrix.table import row


@row
def old_documents_are_known_again(s):
    lda = s.model.set_params(max_iter=1)
    with pytest.raises(InputError, match="already counted about 100%"):
        lda.partial_fit(s.corpus())
    return lda.partial_fit(s.text, count_again=True)
