"""One model in service: it screens rows, warms up, learns, predicts and is stored."""
