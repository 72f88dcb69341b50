from thawline.config.base import Settings


class Experiment(Settings):
    pass
