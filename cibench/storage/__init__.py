"""The result store: a manifest and Parquet parts."""
