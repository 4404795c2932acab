"""The public names of `integrations/elastic.py`."""

from hvd_data.integrations.elastic import TorchState

__all__ = ["TorchState"]
