"""From tasks to batches: the contract, workers, threads and the choice between them."""
