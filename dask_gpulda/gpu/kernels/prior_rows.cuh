// Works a document's prior out from its row. sampling/prior_rows.py explains the rows.

#pragma constants dask_gpulda.sampling.prior_rows: LARGEST_EXPONENT

// The entries of one document's row.
struct Entries {
  long long first, end;
};

struct RowPrior {
  const long long *starts;
  const int *columns;
  const float *values, *table, *common;
  int exponential;

  __device__ __forceinline__ Entries of(int doc) const { return {starts[doc], starts[doc + 1]}; }

  __device__ __forceinline__ float alpha(Entries row, int k, int n_topics) const {
    if (row.first == row.end) return __ldg(common + k);
    float sum = 0.f;
    for (long long entry = row.first; entry < row.end; entry++) {
      const float *of_column = table + (long long)__ldg(columns + entry) * n_topics;
      sum = fmaf(__ldg(values + entry), __ldg(of_column + k), sum);
    }
    return exponential ? __expf(fminf(fmaxf(sum, -LARGEST_EXPONENT), LARGEST_EXPONENT)) : sum;
  }
};
