class VectorIndex:
    pass
