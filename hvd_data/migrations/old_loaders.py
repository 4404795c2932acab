"""Loaders that versions 0.1 and 0.2 pickled."""

NAMES: dict[str, dict[str, str | None]] = {
    "launcher": {"Place": "runtime.launcher"},
    "loader.engine": {"SampleError": "engines.contract"},
    "loader.reading": dict.fromkeys(("SampleReader", "fetch_item"), "engines.reading"),
    "loader.schedules": dict.fromkeys(
        ("ForeignSchedule", "OwnSchedule", "SamplerSchedule", "StrataSchedule"),
        "samplers.schedules",
    ),
    "loader.service": {"Service": "loader.upgrading"},
    "loader.substitutes": {"Substitutes": "order.substitutes"},
    "order.stretches": {"Tail": "order.strided"},
    "recipes.deepdeblur": {"Data": "recipes.deblur.data"},
}
