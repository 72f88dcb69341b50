from thawline.config.base import Settings


class TrainingSettings(Settings):
    pass
