"""What every layer uses: devices, the Dask client, task graphs, bare counts and storage."""
