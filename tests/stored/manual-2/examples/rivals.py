"""Models of scikit-learn and River as methods."""

from river.forest import AMFRegressor
from sklearn.linear_model import SGDRegressor

import clearjax

clearjax.register_method("sgd", SGDRegressor(), label="SGDRegressor")
clearjax.register_method("amf", AMFRegressor(), label="River AMF")
