"""The flat view of every built-in method's settings, as the flags and the estimator take them."""

from clearjax.methods import AllSettings


class Settings(AllSettings):
    """Settings of the methods

    Each keyword is named as its flag is; `clearjax run --help` lists them. A method reads only
    its own. Values are converted and checked, and the object is immutable.

    >>> settings = clearjax.Settings(patience="10", encoder_widths=[8, 2])
    >>> settings.patience, settings.encoder_widths, settings.ewc_gamma
    (10, (8, 2), 0.9)
    """


# Where a built-in data set has defaults of its own.
DATASET_DEFAULTS: dict[str, dict[str, float]] = {"artificial": {"ewc_lambda_autoencoder": 0.02}}
