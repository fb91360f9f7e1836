"""The lake: its layout, its Parquet files, the log that commits them, and their upkeep."""
