from .predictor import Predictor

class SumPredictor(Predictor):
    def prepare(self) -> bool: ...
