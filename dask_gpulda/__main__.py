"""`python -m dask_gpulda` is the `dask-gpulda` command."""

from dask_gpulda.cli import main

if __name__ == "__main__":
    main()
