"""The way to other hosts, on Ray. It moves bytes, and knows nothing of datasets or batches.

    rank (link.py) <-> its courier (courier.py) <-> the host's node (keeper.py) <-> workers

Ray ends a driver that loses its head or its node. So the rank is no driver: its courier is.
"""
