from thawline.config.base import Settings


class InterestSettings(Settings):
    pass
