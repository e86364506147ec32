"""Every setting of every method."""

from dataclasses import dataclass

from clearjax.options import Options, option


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


# Where a built-in data set has defaults of its own.
DATASET_DEFAULTS: dict[str, dict[str, float]] = {"artificial": {"ewc_lambda_autoencoder": 0.02}}
