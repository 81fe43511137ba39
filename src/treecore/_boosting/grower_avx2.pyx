include "grower.pyx"
