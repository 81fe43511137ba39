include "sum_predictor.pyx"
