"""Keeps a model's compiled loops from one call of `fit` or `evaluate` to the next."""

from types import SimpleNamespace
from typing import Any

from date_tf.distribute.cluster import Cluster
from date_tf.inputs.base import Source
from date_tf.inputs.batches import count_rows
from date_tf.loop import coupling, layout
from date_tf.loop.model_state import ModelState
from date_tf.loop.steps import Steps


def steps_for(
    state: ModelState,
    source: Source,
    cluster: Cluster,
    *,
    training: bool,
    batch_ratio: float = 1.0,
    **choices: Any,
) -> Steps:
    """The loop of an earlier call if it still holds, or a new one. `choices` are the layout's."""
    # On the loss tracker, because `compile` replaces it just when the loops go stale.
    holder = SimpleNamespace(loops={True: {}, False: {}})
    kept = vars(state.model._loss_tracker).setdefault("_date_tf", holder).loops[training]
    variables = [id(variable) for variable in state.variables]  # Seeding replaces one of them.
    can_probe = count_rows(source.at_hand) >= coupling.ROWS
    key = repr((source.element_spec, source.batch_size, can_probe, batch_ratio, choices, variables))
    if key not in kept or kept[key].is_stale():
        if training:  # Such a loop is large, and a run seldom goes back to an earlier one.
            kept.clear()
        chosen = layout.choose_layout(state, source, cluster, training, **choices)
        kept[key] = Steps(state, chosen, cluster, training=training, batch_ratio=batch_ratio)
    return kept[key]
