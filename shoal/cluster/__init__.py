"""Objects that live on Dask's workers, one for each shard, and calls to them."""
