import json

import torch


def assert_resumes(make_loader):
    """A new loader that is given the state after one batch reads the rest of that pass."""
    loader = make_loader()
    batches = iter(loader)
    next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = make_loader()
    resumed.load_state_dict(state)
    expected = [batch[0] for batch in batches]
    assert expected
    torch.testing.assert_close([batch[0] for batch in resumed], expected, rtol=0, atol=0)
