"""Common training set-ups, and what each gains from at most two changed lines."""
