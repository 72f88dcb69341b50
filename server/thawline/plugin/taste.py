class Taste:
    pass
