"""Images in WebDataset's tars or Hugging Face's Parquet files."""

from hvd_data.datasets.shards.dataset import ImageShards

__all__ = ["ImageShards"]
