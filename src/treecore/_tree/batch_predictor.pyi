from .predictor import Predictor

class BatchPredictor(Predictor):
    def prepare(self) -> bool: ...
