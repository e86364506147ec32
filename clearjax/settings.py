"""Every setting of every method."""

from dataclasses import dataclass

from clearjax.core.options import Options, option


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """Settings of the methods"""

    encoder_widths: tuple[int, ...] = option(
        (32, 16, 8, 4), "Layers of the encoder, ending in the code.", at_least=1
    )
    predictor_widths: tuple[int, ...] = option(
        (96, 64, 32, 16, 8), "Hidden layers of the predictor.", at_least=1
    )
    leaky_slope: float = option(0.05, "Slope of the leaky ReLU below zero.", at_least=0)
    learning_rate: float = option(1e-3, "Adam's step size.", above=0)
    batch_size: int = option(32, "Rows in a training batch.", at_least=1)
    max_epochs: int = option(512, "Most epochs in one training.", at_least=1)
    patience: int = option(30, "Epochs without a better validation error to stop at.", at_least=1)
    validation_fraction: float = option(
        0.2, "Share of the rows held out in warm-up.", at_least=0, below=1
    )

    novelty_buffer: int = option(1000, "Novel rows that trigger an update.", at_least=1)
    familiarity_buffer: int = option(1000, "Familiar rows kept, as a uniform sample.", at_least=1)
    threshold_factor: float = option(0.95, "The threshold over the last MSE.", at_least=0)
    gate: str = option(
        "novelty",
        "Update on a full novelty buffer, or every gate_period rows.",
        choices=("novelty", "periodic"),
    )
    gate_period: int = option(1000, "Rows between updates of the periodic gate.", at_least=1)
    train_on: str = option(
        "novelties", "The buffers that an update trains on.", choices=("novelties", "both")
    )
    predictor_input: str = option("code", "What the predictor reads.", choices=("code", "inputs"))

    ewc_lambda_autoencoder: float = option(
        20.0, "Online-EWC's λ, autoencoder; 0.02 on artificial.", at_least=0
    )
    ewc_lambda_predictor: float = option(200.0, "Online-EWC's λ, predictor.", at_least=0)
    ewc_gamma: float = option(0.9, "Decay of the running Fisher.", at_least=0, at_most=1)
    fisher: str = option("exact", "The Fisher of Online-EWC.", choices=("exact", "empirical"))
    replay_buffer: int = option(1000, "Rows that replay and der keep for each head.", at_least=1)
    replay_weight: float = option(3.0, "Weight of the replayed rows' loss.", at_least=0)
    der_alpha: float = option(1.0, "DER++'s weight of the stored outputs.", at_least=0)
    der_beta: float = option(1.0, "DER++'s weight of the stored targets.", at_least=0)
    si_lambda: float = option(10.0, "Synaptic Intelligence's λ.", at_least=0)
    si_damping: float = option(0.1, "Synaptic Intelligence's ξ.", above=0)
    mas_lambda: float = option(10.0, "Memory Aware Synapses' λ.", at_least=0)
    lwf_weight: float = option(3.0, "Weight of the old outputs in lwf.", at_least=0)
    l2_lambda: float = option(0.3, "λ of the plain L2 anchor.", at_least=0)

    basis_size: int = option(256, "Random features of recommended.", at_least=1, at_most=8192)
    refit_every: int = option(250, "Rows between the refits of recommended.", at_least=1)
    recent_half_life: float = option(850.0, "Half-life of its recent fit, in rows.", above=0)
    companion_steps: int = option(25, "Steps of its network at each refit.", at_least=0)
    reservoir_rows: int = option(750, "Old rows that it keeps for its network.", at_least=1)

    coverage: float = option(0.9, "Share of targets that intervals should hold.", above=0, below=1)


# Where a built-in data set has defaults of its own.
DATASET_DEFAULTS: dict[str, dict[str, float]] = {"artificial": {"ewc_lambda_autoencoder": 0.02}}
